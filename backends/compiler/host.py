"""Execution of operators that have no lowering, called from inside the compiled loop.

Each call passes a token as the last element of its input and output. The token identifies the
Host, so that one compilation serves many simulators; it orders the calls; and it is negated to
end the loop after the current time step.
"""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from nengo.builder import Model, Operator, Signal
from numpy.typing import NDArray

_hosts: weakref.WeakValueDictionary[float, Any] = weakref.WeakValueDictionary()
_tokens = itertools.count()


class HostGroup(NamedTuple):
    """Independent operators that share one callback."""

    operators: Sequence[Operator]
    inputs: Sequence[Signal]
    outputs: Sequence[Signal]


def pair_with_slices(signals: Sequence[Signal], values: Any) -> list[tuple[NDArray, slice]]:
    stops = itertools.accumulate(signal.size for signal in signals)
    return [(values[s], slice(stop - s.size, stop)) for s, stop in zip(signals, stops, strict=True)]


class Host:
    """The step functions of one simulator's host groups.

    Attributes:
        error: The exception that ended the loop, if any.
        should_stop: Evaluated after each call; true ends the loop after the time step.
    """

    def __init__(
        self, groups: Sequence[HostGroup], model: Model, values: Any, rng: np.random.RandomState
    ) -> None:
        self.error: BaseException | None = None
        self.should_stop: Callable[[], bool] = lambda: False
        self.token = float(next(_tokens) % 2**23 + 1)  # Exact in float32.
        _hosts[self.token] = self
        self._dt, self._step, self._time = model.dt, values[model.step], values[model.time]
        self._step_counts = [0] * len(groups)
        self._groups = [
            (
                pair_with_slices(group.inputs, values),
                [op.make_step(values, model.dt, rng) for op in group.operators],
                pair_with_slices(group.outputs, values),
            )
            for group in groups
        ]

    def start_chunk(self, step_count: int) -> None:
        self.error = None
        self._step_counts = [step_count] * len(self._groups)

    def run_group(self, group_index: int, argument: NDArray, result: NDArray, token: float) -> None:
        if self.error is None:
            try:
                inputs, step_functions, outputs = self._groups[group_index]
                step = self._step_counts[group_index] = self._step_counts[group_index] + 1
                self._step[()], self._time[()] = step, step * self._dt
                for array, index in inputs:
                    array[...] = argument[index] if array.ndim == 1 else argument[index].reshape(array.shape)
                for step_function in step_functions:
                    step_function()
                for array, index in outputs:
                    result[index] = array if array.ndim == 1 else array.reshape(-1)
                result[-1] = -self.token if self.should_stop() else token
                return
            except BaseException as error:  # The simulator raises it outside the loop.
                self.error = error
        result[:] = 0
        result[-1] = -self.token


def call_host(group_index: int, argument: NDArray, result: NDArray) -> None:
    token = argument.item(-1)
    _hosts[abs(token)].run_group(group_index, argument, result, token)
