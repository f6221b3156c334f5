"""Conversion of vectors to Gymnasium actions."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nengo_rl.envs.observations import get_symbol_ranges


class ActionAdapter:
    """Reads actions from vectors of indices from 0, or of values in [-1, 1] for a Box.

    Attributes:
        size: Length of the vector.
        counts: Number of values of each discrete variable; empty for a Box.
    """

    def __init__(self, space: Any) -> None:
        self.space = space
        self.counts: tuple[int, ...] = ()
        if ranges := get_symbol_ranges(space):
            self._start, self.counts = ranges
            self._first_action = self._start.item() if isinstance(space, spaces.Discrete) else None
        elif isinstance(space, spaces.Box):
            self._low, self._high = space.low.astype(float), space.high.astype(float)
            if not space.is_bounded() or max(-self._low.min(), self._high.max()) >= np.finfo(np.float32).max:
                raise ValueError(
                    f"action_space {space} is unbounded; give it finite bounds with gymnasium.wrappers.TransformAction"
                )
        else:
            raise ValueError(
                f"action_space {space} is not supported; convert it to Discrete, MultiDiscrete, "
                "MultiBinary or a bounded Box with gymnasium.wrappers.TransformAction"
            )
        self.size = math.prod(space.shape)

    def describe(self) -> str:
        """Return the properties of the space that a trained model depends on."""
        if self.counts:
            return f"action: symbols(counts={self.counts}, start={self._start.tolist()})"
        return f"action: Box(low={self._low.tolist()}, high={self._high.tolist()})"

    def read(self, vector: NDArray) -> Any:
        """Return an element of the action space."""
        elements, space = vector.tolist(), self.space
        if not self.counts:
            if not math.isfinite(sum(elements)):
                raise ValueError(f"The action must be finite, got {elements}")
            action = self._low + (vector.reshape(space.shape) + 1) / 2 * (self._high - self._low)
            action = action if space.dtype.kind == "f" else action.round()
            return np.asarray(np.minimum(np.maximum(action, self._low), self._high), space.dtype)
        for index, count in zip(elements, self.counts, strict=True):
            if not (0 <= index < count and index.is_integer()):
                raise ValueError(f"The action must be an integer below {count}, got {index}; connect it with synapse=None")
        if self._first_action is not None:
            return self._first_action + int(elements[0])
        return (vector.reshape(space.shape) + self._start).astype(space.dtype)
