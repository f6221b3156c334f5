"""Conversion of Gymnasium observations to vectors."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

MAX_OBSERVATION_SIZE = 50_000
MAX_SYMBOL_COUNT = 2**24  # Indices are exact in float32.
MAX_MAGNITUDE = 1e30  # Leaves float32 room for sums and differences.

type Path = tuple[Any, ...]


class EnvironmentOutputError(ValueError):
    """An observation or reward that is not finite or does not fit its space."""


class Field(NamedTuple):
    """A leaf of the observation space."""

    path: Path
    shape: tuple[int, ...]
    start: NDArray | None  # The first value of each symbol; None for a Box.
    counts: tuple[int, ...]


def format_path(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def get_symbol_ranges(space: gym.Space) -> tuple[NDArray, tuple[int, ...]] | None:
    """Return the first values and the value counts of a discrete space; None for other spaces."""
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start, np.int64), (int(space.n),)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.astype(np.int64), tuple(space.nvec.ravel().tolist())
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, np.int64), (2,) * math.prod(space.shape)
    return None


def iterate_leaves(space: gym.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the leaves of nested spaces. Keys are sorted, so their order has no effect."""
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from iterate_leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, subspace in enumerate(space.spaces):
            yield from iterate_leaves(subspace, (*path, index))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise ValueError(
            f"{format_path('observation', path)} is a {type(space).__name__} space, which is not supported; "
            "remove it with gymnasium.wrappers.FilterObservation, or convert it to Box or Discrete "
            "with gymnasium.wrappers.TransformObservation"
        )


class ObservationAdapter:
    """Flattens observations to [*continuous values, *symbol indices], with indices from 0.

    Attributes:
        dimensions: Number of continuous values.
        symbol_counts: Number of values of each discrete variable.
    """

    def __init__(self, space: gym.Space) -> None:
        leaves = sorted(iterate_leaves(space), key=lambda leaf: not isinstance(leaf[1], spaces.Box))
        total_size = sum(math.prod(leaf.shape) for _, leaf in leaves)
        if not 0 < total_size <= MAX_OBSERVATION_SIZE:
            raise ValueError(
                f"The observation size must be between 1 and the limit of {MAX_OBSERVATION_SIZE:,}, got {total_size:,}"
            )
        self.fields: list[Field] = []
        self.size = total_size
        for path, leaf in leaves:
            start, counts = get_symbol_ranges(leaf) or (None, ())
            if counts and max(counts) > MAX_SYMBOL_COUNT:
                raise ValueError(
                    f"{format_path('observation', path)} has {max(counts):,} values; the limit is {MAX_SYMBOL_COUNT:,}"
                )
            self.fields.append(Field(path, leaf.shape, start, counts))
        self.symbol_counts = tuple(count for field in self.fields for count in field.counts)
        self.dimensions = self.size - len(self.symbol_counts)

    def describe_space(self) -> str:
        """Return the properties of the space that a trained model depends on."""
        return ", ".join(
            format_path("observation", field.path)
            + (
                f": Box{field.shape}"
                if field.start is None
                else f": symbols(counts={field.counts}, start={field.start.tolist()})"
            )
            for field in self.fields
        )

    def flatten(self, observation: Any) -> list[float]:
        """Return the vector of `observation`, or raise EnvironmentOutputError."""
        vector: list[float] = []
        for path, shape, start, counts in self.fields:
            try:
                value = observation
                for key in path:
                    value = value[key]
                value = np.asarray(value)
                if value.shape != shape:
                    raise ValueError(f"expected shape {shape}, got {value.shape}")
                elements = (value if start is None else value - start).ravel().tolist()
                if not math.hypot(*elements) < MAX_MAGNITUDE:
                    index = next((i for i, x in enumerate(elements) if not abs(x) < MAX_MAGNITUDE), 0)
                    raise ValueError(
                        f"element {index} is {elements[index]}; expected a finite magnitude below {MAX_MAGNITUDE:g}"
                    )
                if counts and not all(
                    0 <= x < count and x.is_integer() for x, count in zip(elements, counts, strict=True)
                ):
                    raise ValueError(f"{value} is not in its discrete space")
            except (LookupError, TypeError, ValueError) as error:
                reason = f"missing key {error}" if isinstance(error, KeyError) else error
                raise EnvironmentOutputError(f"Invalid {format_path('observation', path)}: {reason}") from None
            vector += elements
        return vector
