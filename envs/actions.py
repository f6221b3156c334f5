"""Conversion of vectors to Gymnasium actions."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from nengo_rl.envs.observations import EnvironmentOutputError, get_symbol_ranges

MAX_ACTION_COUNT = 100_000


class ActionAdapter:
    """Reads actions from vectors of indices from 0, or of values in [-1, 1] for a Box.

    Attributes:
        size: Length of the vector.
        counts: Number of values of each discrete variable; empty for a Box.
        preference_count: Number of a policy's outputs: one per discrete value, or per continuous action.
    """

    def __init__(self, space: Any) -> None:
        self.space = space
        self.counts: tuple[int, ...] = ()
        self._discrete_actions: dict[float, int] = {}
        if ranges := get_symbol_ranges(space):
            self._start, self.counts = ranges
            if max(self.counts) > MAX_ACTION_COUNT:
                raise ValueError(f"action_space has {max(self.counts):,} values; the limit is {MAX_ACTION_COUNT:,}")
            if isinstance(space, spaces.Discrete):
                self._discrete_actions = dict(enumerate(range(space.start, space.start + space.n)))
        elif isinstance(space, spaces.Box):
            self._low, self._high = space.low.ravel().tolist(), space.high.ravel().tolist()
            if not space.is_bounded() or max(-min(self._low), *self._high) >= float(np.finfo(np.float32).max):
                raise ValueError(
                    f"action_space {space} is unbounded; give it finite bounds with gymnasium.wrappers.TransformAction"
                )
        else:
            raise ValueError(
                f"action_space {space} is not supported; convert it to Discrete, MultiDiscrete, "
                "MultiBinary or a bounded Box with gymnasium.wrappers.TransformAction"
            )
        self.size = math.prod(space.shape)
        self.preference_count = sum(self.counts) or self.size

    def describe_space(self) -> str:
        """Return the properties of the space that a trained model depends on."""
        if self.counts:
            return f"action: symbols(counts={self.counts}, start={self._start.tolist()})"
        return f"action: Box(shape={self.space.shape}, low={self._low}, high={self._high})"

    def read_action(self, vector: list[float]) -> Any:
        """Return an element of the action space."""
        space = self.space
        if self._discrete_actions and vector[0] in self._discrete_actions:
            return self._discrete_actions[vector[0]]
        if self.counts:
            if not all(0 <= x < count and x.is_integer() for x, count in zip(vector, self.counts, strict=True)):
                raise ValueError(
                    f"Actions must be integers below {list(self.counts)}, got {vector}; connect them with synapse=None"
                )
            return (np.reshape(vector, space.shape) + self._start).astype(space.dtype)
        if not math.isfinite(sum(vector)):
            raise ValueError(f"The action must be finite, got {vector}")
        action = [
            min(max(low + (x + 1) / 2 * (high - low), low), high)
            for x, low, high in zip(vector, self._low, self._high, strict=True)
        ]
        return np.array(action if space.dtype.kind == "f" else np.round(action), space.dtype).reshape(space.shape)

    def flatten_mask(self, mask: Any) -> list[float]:
        """Return 1 for each allowed value of each discrete variable, from one array or one per variable."""
        try:
            values = np.concatenate(mask, axis=None) if isinstance(mask, tuple | list) else np.ravel(mask)
            if values.size == sum(self.counts) and ((values == 0) | (values == 1)).all():
                return values.astype(float).tolist()
        except ValueError:
            pass
        raise EnvironmentOutputError(
            f"Invalid info['action_mask']: expected 0 or 1 for each of {sum(self.counts)} action values, got {mask!r}"
        )
