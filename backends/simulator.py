"""A Nengo simulator that runs the whole model as one compiled JAX loop."""

import signal
from collections.abc import Callable, Collection, Mapping
from typing import Any

import nengo
import nengo.simulator
import numpy as np
from nengo.builder import Model, Operator, Signal
from nengo.exceptions import SimulatorClosed
from nengo.utils.progress import Progress, ProgressTracker
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.compiler.execution import Execution
from nengo_rl.backends.compiler.loop import LoopInput
from nengo_rl.backends.compiler.planner import Plan
from nengo_rl.backends.devices import get_device
from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.backends.reference import get_array


class Simulator(nengo.simulator.Simulator):
    """Replacement for `nengo.Simulator`, with the same arguments, methods and probe data.

    The model is compiled on the first step. Operators without a lowering, such as a Node's
    Python function, run on the host from inside the loop; `host_operators` lists them.

    Args:
        optimize: Merge operators of the same kind and shape.
        device: "cpu" or "gpu".
        dtype: "float32" or "float64", the precision of the simulation.
    """

    def __init__(
        self,
        network: nengo.Network | None,
        dt: float = 0.001,
        seed: int | None = None,
        model: Model | None = None,
        progress_bar: Any = True,
        optimize: bool = True,
        *,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        self.closed = True
        if dtype not in ("float32", "float64"):
            raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}")
        self.device, self.dtype = device, dtype
        self._device, self._is_merging = get_device(device), optimize
        self._execution: Execution | None = None
        self._is_sharing_signals = False
        super().__init__(network, dt, seed, model, progress_bar, optimize=False)
        self.optimize = optimize

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"device": self.device, "dtype": self.dtype}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = ("dt", "seed", "model", "progress_bar", "optimize", "device", "dtype")
        Simulator.__init__(self, None, **{name: state[name] for name in names})
        for key, value in state["signals"].items():
            self.signals[key] = value
        for probe, samples in state["probe_outputs"].items():
            self._sim_data[probe].extend(samples)
        self._probe_step_time()
        if state["closed"]:
            self.close()

    @property
    def execution(self) -> Execution:
        if self._execution is None:
            raise SimulatorClosed("Simulator cannot run because it is closed.")
        return self._execution

    @property
    def signals(self) -> Any:
        """Nengo's SignalDict. Once accessed, it is synchronized with the loop around each run.

        It holds state and constants; values computed within a time step are not stored.
        """
        if self._execution is not None and not self._is_sharing_signals:
            self._execution.download_signals()
            self._is_sharing_signals = True
        return self._signals

    @signals.setter
    def signals(self, signals: Any) -> None:
        self._signals = signals

    @property
    def host_operators(self) -> list[Operator]:
        """The operators that run in Python on every time step."""
        return [op for group in self.execution.plan.host_groups for op in group.operators]

    def close(self) -> None:
        super().close()
        self._execution = None

    def reset(self, seed: int | None = None) -> None:
        if self.closed:
            raise SimulatorClosed("Cannot reset closed Simulator.")
        if seed is not None:
            self.seed = seed
        for key in self._signals:
            self._signals.reset(key)
        self.rng = np.random.RandomState(self.seed)
        plan = Plan(self.model, self.dg, self.rng, self.dtype, self._is_merging)
        self._execution = Execution(plan, self.model, self._signals, self.rng, self._device)
        self.clear_probes()
        self._set_step_count(0)

    def compile(self) -> None:
        """Compile the loop now instead of on the first step."""
        self.execution.run_chunk(self.n_steps, 0)

    def step(self) -> None:
        self.run_until(None, 1)

    def run_steps(self, steps: int, progress_bar: Any = None) -> None:
        progress_bar = self.progress_bar if progress_bar is None else progress_bar
        progress = Progress("Simulating", "Simulation", steps)
        with ProgressTracker(progress_bar, progress), defer_signals(signal.SIGINT) as received:
            self.run_until(received.__len__, steps, progress.step)

    def run_until(
        self, should_stop: Callable[[], Any] | None, max_steps: int, report_steps: Callable[[int], None] | None = None
    ) -> None:
        """Run `max_steps` steps, or to the end of the step in which `should_stop()` is true.

        The condition is evaluated after each host call and after each chunk of steps.
        """
        execution, last_step = self.execution, self.n_steps + max_steps
        execution.host.should_stop = should_stop = should_stop or bool
        if self._is_sharing_signals:
            execution.upload_signals()
        try:
            while self.n_steps < last_step:
                step_limit = min(last_step - self.n_steps, execution.plan.chunk_size)
                inputs, outputs = execution.run_chunk(self.n_steps, step_limit)
                step_count = int(np.asarray(outputs.step_count))
                self.record_chunk(inputs, outputs.probe_buffers, step_count)
                execution.check_error_flags()
                if report_steps:
                    report_steps(step_count)
                if np.asarray(outputs.token) < 0 or should_stop():
                    break
        finally:
            if self._is_sharing_signals:
                execution.download_signals()

    def record_chunk(self, inputs: LoopInput, probe_buffers: list[Any], step_count: int) -> None:
        """Advance the clock by `step_count` steps, store their probe samples and raise their host error."""
        for probe, samples in self.execution.split_samples(inputs, probe_buffers, step_count).items():
            self._sim_data[probe].extend(samples)
        self._set_step_count(self.n_steps + step_count)
        if self.execution.host.error is not None:
            raise self.execution.host.error

    def read_signal(self, base: Signal) -> NDArray:
        """Return the value of a state signal, as an array that later steps do not modify."""
        return get_array(self._signals, base).copy() if self._is_sharing_signals else self.execution.read_signal(base)

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        """Set state signals or writable constants without synchronizing the others."""
        self.execution.write_signals(values)
        if self._is_sharing_signals:
            for base, value in values.items():
                self._signals[base] = value

    def reset_signals(self, kept: Collection[Signal], seed: int) -> None:
        """Restart the simulation, so that it depends only on the signals in `kept` and on `seed`.

        Probe data and environments are not affected.
        """
        if self._is_sharing_signals:
            self.execution.upload_signals()
        self.execution.reset_signals(kept, seed)
        self._set_step_count(0)
        if self._is_sharing_signals:
            self.execution.download_signals()

    def _set_step_count(self, step_count: int) -> None:
        self._n_steps, self._time = step_count, step_count * self.dt
        self._signals[self.model.step], self._signals[self.model.time] = self._n_steps, self._time
