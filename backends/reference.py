"""Nengo's reference simulator, with the state access of `nengo_rl.Simulator`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import nengo.simulator
from nengo.builder import Signal
from numpy.typing import ArrayLike, NDArray


class ReferenceSimulator(nengo.simulator.Simulator):
    def compile(self) -> None:
        """Do nothing: each kernel is compiled when it first runs."""

    def run_until(self, should_stop: Callable[[], Any] | None, max_steps: int) -> None:
        for _ in range(max_steps):
            self.step()
            if should_stop and should_stop():
                return

    def read_signal(self, base: Signal) -> NDArray:
        return self.signals[base].copy()

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        for base, value in values.items():
            self.signals[base] = value

    def reset_signals(self, kept: Collection[Signal]) -> None:
        for signal in self.signals:
            if not signal.is_view and signal not in kept:
                self.signals.reset(signal)
        self._probe_step_time()
