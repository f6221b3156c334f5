"""The operators that have no lowering, and run in Python."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from nengo.builder import Model, Operator, Signal
from nengo.builder.operator import SimPyFunc
from numpy.typing import NDArray

from nengo_rl.backends.python_step import SimPythonStep
from nengo_rl.backends.signal_values import SignalValues

type StepFactory = Callable[[Operator], Callable[[], None]]


class HostGroup(NamedTuple):
    """Independent operators that share one callback."""

    operators: Sequence[Operator]
    inputs: Sequence[Signal]
    outputs: Sequence[Signal]

    @property
    def is_python_step(self) -> bool:
        first = self.operators[0]
        return isinstance(first, SimPythonStep) and self == ([first], first.reads, first.sets)


def pair_with_slices(signals: Sequence[Signal], values: SignalValues) -> list[tuple[NDArray, slice]]:
    stops = itertools.accumulate(signal.size for signal in signals)
    return [(values[s], slice(stop - s.size, stop)) for s, stop in zip(signals, stops, strict=True)]


def create_function_step(op: SimPyFunc, values: SignalValues) -> Callable[[], None]:
    """Return the step function of `op`, which checks a valid result several times faster than Nengo's."""
    function, time, x, output = op.fn, *(None if s is None else values[s] for s in (op.t, op.x, op.output))
    if output is None or output.ndim != 1 or output.dtype.kind != "f":
        return op.make_step(values, None, None)

    def call_function() -> None:
        arguments = () if x is None else (x.copy(),)
        result = function(*arguments) if time is None else function(time.item(), *arguments)
        try:
            # argmin finds the first False.
            if (
                math.isfinite(result)
                if isinstance(result, float)
                else (mask := np.isfinite(result)).item(mask.argmin())
            ):
                output[...] = result
                return
        except TypeError, ValueError:
            pass
        failed = copy.copy(op)
        failed.fn = wraps(function)(lambda *_: result)
        failed.make_step(values, None, None)()  # It raises Nengo's own error.

    return call_function


class PythonStepGroup:
    """A SimPythonStep alone, which needs no signals."""

    def __init__(self, group: HostGroup, dt: float) -> None:
        self._op, self._dt = group.operators[0], dt
        self.result: Any = []

    def restart(self, create_step: StepFactory, has_environments: bool) -> None:
        if has_environments:
            self._step = self._op.create_step(0, self._dt)

    def run(self, argument: NDArray, step: int) -> None:
        self.result = self._step(argument.tolist())


class OperatorGroup:
    """Operators that run their own step functions on `values`."""

    def __init__(self, group: HostGroup, model: Model, values: SignalValues) -> None:
        self._operators, self._dt, self._values = group.operators, model.dt, values
        for signal in (signal for op in group.operators for signal in op.all_signals):
            values.make_writable(signal.base)  # The step functions must see later edits.
        self._inputs, self._outputs = pair_with_slices(group.inputs, values), pair_with_slices(group.outputs, values)
        self._step, self._time = values[model.step], values[model.time]
        self._functions: dict[Operator, Callable[[], None]] = {}
        self.result = np.zeros(sum(signal.size for signal in group.outputs))

    def restart(self, create_step: StepFactory, has_environments: bool) -> None:
        for op in self._operators:
            if type(op) is SimPyFunc:  # It has no state.
                self._functions[op] = self._functions.get(op) or create_function_step(op, self._values)
            elif has_environments or not isinstance(op, SimPythonStep):
                self._functions[op] = create_step(op)

    def run(self, argument: NDArray, step: int) -> None:
        self._step[()], self._time[()], result = step, step * self._dt, self.result
        for array, index in self._inputs:
            array[...] = argument[index] if array.ndim == 1 else argument[index].reshape(array.shape)
        for function in self._functions.values():
            function()
        for array, index in self._outputs:
            result[index] = array if array.ndim == 1 else array.reshape(-1)


def create_group(group: HostGroup, model: Model, values: SignalValues) -> PythonStepGroup | OperatorGroup:
    return PythonStepGroup(group, model.dt) if group.is_python_step else OperatorGroup(group, model, values)
