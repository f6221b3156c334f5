"""Execution of operators that have no lowering, called from inside the compiled loop.

Each call passes a token as the last element of its input and output. The token identifies the
Host, so that one compilation serves many simulators; it orders the calls; and it is negated to
end the loop after the current time step.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from nengo.builder import Model, Operator, Signal
from numpy.typing import NDArray

from nengo_rl.backends.python_step import SimPythonStep
from nengo_rl.backends.restart import restart_step

# Writes a group's outputs and the token to its second argument.
type GroupFunction = Callable[[NDArray, NDArray], None]

_running_hosts: dict[float, Any] = {}
_tokens = itertools.count()


class HostGroup(NamedTuple):
    """Independent operators that share one callback."""

    operators: Sequence[Operator]
    inputs: Sequence[Signal]
    outputs: Sequence[Signal]


def pair_with_slices(signals: Sequence[Signal], values: Any) -> list[tuple[NDArray, slice]]:
    stops = itertools.accumulate(signal.size for signal in signals)
    return [(values[s], slice(stop - s.size, stop)) for s, stop in zip(signals, stops, strict=True)]


def create_direct_function(op: SimPythonStep, dt: float) -> GroupFunction:
    step = op.create_step(0, dt)

    def run_step(argument: NDArray, result: NDArray) -> None:
        *inputs, token = argument.tolist()
        result[:] = [*step(inputs), token]

    return run_step


class Host:
    """The step functions of one simulator's host groups.

    Attributes:
        error: The exception that ended the loop, if any.
        should_stop: Evaluated after each call; true ends the loop after the time step.
    """

    def __init__(self, groups: Sequence[HostGroup], model: Model, values: Any, rng: np.random.RandomState) -> None:
        self.error: BaseException | None = None
        self.should_stop: Callable[[], Any] = bool
        self.token = float(next(_tokens) % 2**23 + 1)  # Exact in float32.
        self._step_counts = [0] * len(groups)
        self._step_functions: list[tuple[Sequence[Operator], list[Callable[[], None]]]] = []
        self._dt, self._values = model.dt, values
        self.functions = [self._create_function(index, group, model, values, rng) for index, group in enumerate(groups)]

    def _create_function(
        self, group_index: int, group: HostGroup, model: Model, values: Any, rng: np.random.RandomState
    ) -> GroupFunction:
        first, dt = group.operators[0], model.dt
        if isinstance(first, SimPythonStep) and group == ([first], first.reads, first.sets):
            return create_direct_function(first, dt)
        inputs, outputs = pair_with_slices(group.inputs, values), pair_with_slices(group.outputs, values)
        step_functions = [op.make_step(values, dt, rng) for op in group.operators]
        self._step_functions.append((group.operators, step_functions))
        step_counts, step, time = self._step_counts, values[model.step], values[model.time]

        def run_operators(argument: NDArray, result: NDArray) -> None:
            step_count = step_counts[group_index] = step_counts[group_index] + 1
            step[()], time[()] = step_count, step_count * dt
            for array, index in inputs:
                array[...] = argument[index] if array.ndim == 1 else argument[index].reshape(array.shape)
            for step_function in step_functions:
                step_function()
            for array, index in outputs:
                result[index] = array if array.ndim == 1 else array.reshape(-1)
            result[-1] = argument[-1]

        return run_operators

    def restart(self, indices: Mapping[Operator, int], seed: int) -> None:
        """Replace the step functions with new ones for `seed`, except those of environments."""
        for operators, step_functions in self._step_functions:
            for position, op in enumerate(operators):
                if not isinstance(op, SimPythonStep):
                    step_functions[position] = restart_step(op, indices[op], self._values, self._dt, seed)

    @contextmanager
    def serve_calls(self, completed_steps: int, error: BaseException | None = None) -> Iterator[None]:
        """Accept calls for a chunk that follows `completed_steps` steps; after `error`, output zeros."""
        self.error = error
        self._step_counts[:] = [completed_steps] * len(self._step_counts)
        _running_hosts[self.token] = self
        try:
            yield
        finally:
            del _running_hosts[self.token]


def call_host(group_index: int, argument: NDArray, result: NDArray) -> None:
    host = _running_hosts[abs(argument.item(-1))]
    if host.error is None:
        try:
            host.functions[group_index](argument, result)
            if host.should_stop():
                result[-1] = -host.token
            return
        except BaseException as error:  # The simulator raises it outside the loop.
            host.error = error
    result[:] = 0
    result[-1] = -host.token
