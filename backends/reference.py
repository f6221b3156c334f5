"""Nengo's reference simulator, with the state access of `nengo_rl.Simulator`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import nengo.simulator
from nengo.builder import Signal
from nengo.builder.learning_rules import SimRLS
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.internals.nengo_api import get_step_functions, update_clock
from nengo_rl.backends.kernel import SimKernel
from nengo_rl.backends.python_step import SimPythonStep
from nengo_rl.backends.restart import get_kernel_seeds, offset_seeds, restart_step


def get_array(values: Any, signal: Signal) -> NDArray:
    """Return the array of `signal` in the SignalDict `values`, which is added if no operator uses it."""
    if signal.base not in values:
        values.init(signal.base)
    return values[signal]


class ReferenceSimulator(nengo.simulator.Simulator):
    def compile(self) -> None:
        """Do nothing: each kernel is compiled when it first runs."""

    def run_until(self, should_stop: Callable[[], Any] | None, max_steps: int) -> None:
        for _ in range(max_steps):
            self.step()
            if should_stop and should_stop():
                return

    def read_signal(self, base: Signal) -> NDArray:
        return get_array(self.signals, base).copy()

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        for base, value in values.items():
            get_array(self.signals, base)[...] = value

    def reset_signals(self, kept: Collection[Signal], seed: int) -> None:
        for signal in self.signals:
            if not signal.is_view and signal not in kept:
                self.signals.reset(signal)
        self.write_signals(offset_seeds(get_kernel_seeds(self.model.operators), seed))
        indices = {op: index for index, op in enumerate(self.model.operators)}
        for position, op in enumerate(self.step_order):
            if not isinstance(op, SimKernel | SimPythonStep | SimRLS):  # SimRLS accepts only its initial matrix.
                get_step_functions(self)[position] = restart_step(op, indices[op], self.signals, self.dt, seed)
        update_clock(self)
