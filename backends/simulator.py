"""A Nengo simulator that runs the whole model as one compiled JAX loop."""

import signal
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import nengo
import nengo.simulator
import numpy as np
from nengo.builder import Model, Operator, Signal
from nengo.cache import get_default_decoder_cache
from nengo.exceptions import SimulatorClosed
from nengo.utils.graphs import toposort
from nengo.utils.numpy import maxint
from nengo.utils.progress import Progress, ProgressTracker
from nengo.utils.simulator import operator_dependency_graph
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.compiler.chunks import Window
from nengo_rl.backends.compiler.execution import NAN_MESSAGE, Execution, has_nan
from nengo_rl.backends.compiler.inspection import StepInput, compute_transient
from nengo_rl.backends.compiler.lowering import LoweredModel
from nengo_rl.backends.compiler.plan import Plan
from nengo_rl.backends.compiler.planner import Planner
from nengo_rl.backends.devices import get_device
from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.backends.live_signals import LiveSignals
from nengo_rl.backends.restart import get_seeding_order

NAN_CHECK_INTERVAL = 32  # Time steps between checks of the state, at least. Every probe sample is checked.
raise_invalid = np.errstate(invalid="raise", divide="ignore")  # As in Nengo's own step.


def resolve_dtypes(dtype: str | None) -> tuple[str, str]:
    """Return the precisions of stock operators and of kernels; by default, those on `nengo.Simulator`."""
    if dtype is None:
        stock_dtype = "float64" if nengo.rc.float_dtype.itemsize >= 8 else "float32"
        return stock_dtype, stock_dtype if jax.config.jax_enable_x64 else "float32"
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32', 'float64' or None, got {dtype!r}")
    return dtype, dtype


class LiveData(nengo.simulator.SimulationData):
    """Probe data that calls `get_update()()` before each lookup, while its simulator exists."""

    def __init__(self, raw: dict[Any, Any], get_update: Callable[[], Callable[[], None] | None]) -> None:
        super().__init__(raw)
        self._get_update = get_update

    def __reduce__(self) -> tuple[Any, ...]:
        return nengo.simulator.SimulationData, (self.raw,)

    def __getitem__(self, key: Any) -> Any:
        if update := self._get_update():
            update()
        return super().__getitem__(key)


class Simulator(nengo.simulator.Simulator):
    """Replacement for `nengo.Simulator`, with the same arguments, methods and probe data.

    The model is compiled on the first step. Operators without a lowering, such as a Node's
    Python function, run on the calling thread from inside the loop; `host_operators` lists them.

    Args:
        optimize: Merge operators of the same kind and shape.
        device: "cpu" or "gpu".
        dtype: "float32" or "float64", the precision of the whole simulation. By default, as on
            `nengo.Simulator`, stock objects have Nengo's precision and kernels have JAX's.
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
        dtype: str | None = None,
    ) -> None:
        self.closed = True
        self.progress_bar, self.optimize, self.device, self.dtype = progress_bar, optimize, device, dtype
        self._dtypes, jax_device = resolve_dtypes(dtype), get_device(device)
        if model is None:
            model = Model(dt=float(dt), label=f"{network}, dt={dt:f}", decoder_cache=get_default_decoder_cache())
        self.model = model
        with ProgressTracker(progress_bar, Progress("Building", "Build")) as tracker:
            if network is not None:
                model.build(network, progress=tracker.next_stage("Building", "Build"))
            plan = self.create_plan(LoweredModel(model))
            self._seeding_order = get_seeding_order(model, lambda: self.step_order)
        self._execution: Execution | None = Execution(plan, jax_device)
        self._live_signals: LiveSignals | None = None
        self._last_input: StepInput | None = None
        runner = self._execution.runner
        has_nodes = not all(group.is_python_step for group in plan.host_groups)
        self._run_loop: Any = raise_invalid(runner.run) if has_nodes else runner.run
        self._probe_columns = [self._get_columns(probes, plan) for probes in plan.probe_groups.values()]
        self.data = LiveData(model.params, weakref.WeakMethod(self._record_running_chunk))
        if seed is None:
            seed = np.random.randint(maxint) if network is None or network.seed is None else network.seed + 1
        self.seed = self._build_seed = seed
        self.closed = False
        self.reset()

    def create_plan(self, lowered: LoweredModel) -> Plan:
        self.step_order  # noqa: B018  (It raises for a cycle.)
        return Planner(lowered, self.dg, *self._dtypes, self.optimize).create_plan()

    def _get_columns(self, probes: Sequence[nengo.Probe], plan: Plan) -> list[tuple[Any, ...]]:
        """Return each probe with its columns in the group's samples, its shape, its dtype and whether NaN raises."""
        columns, start = [], 0
        for probe in probes:
            probed = self.model.sig[probe]["in"]
            index = slice(start, start := start + probed.size)
            columns.append((probe, index, probed.shape, probed.dtype, probed.base in plan.stock_bases))
        return columns

    def __getstate__(self) -> dict[str, Any]:
        signals = {}
        if self._execution is not None:
            self.apply_edits()
            values = self._execution.values
            bases = [
                base for base in values if not base.is_view and (not base.readonly or base in values.copied_constants)
            ]
            own_bases = {signal.base: None for op in self.model.operators for signal in op.all_signals}
            stored = [*self._execution.locations, *bases]
            signals = {base: self.read_signal(base) for base in stored if base in own_bases}
            signals[self.model.step] = np.array(self.n_steps)
        names = ("model", "dt", "seed", "progress_bar", "optimize", "device", "dtype", "closed")
        probe_outputs = {probe: self.model.params[probe] for probe in self.model.probes}
        state = {"signals": signals, "probe_outputs": probe_outputs, "build_seed": self._build_seed}
        return state | {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = ("dt", "model", "progress_bar", "optimize", "device", "dtype")
        seed = state.get("build_seed", state["seed"])
        Simulator.__init__(self, None, seed=seed, **{name: state[name] for name in names})
        self.reset(state["seed"])
        self.write_signals({base: value for base, value in state["signals"].items() if not base.is_view})
        self.model.params.update({probe: list(samples) for probe, samples in state["probe_outputs"].items()})
        if state["closed"]:
            self.close()

    @cached_property
    def dg(self) -> dict[Operator, Any]:
        return operator_dependency_graph(self.model.operators)

    @cached_property
    def step_order(self) -> list[Operator]:
        return [op for op in toposort(self.dg) if hasattr(op, "make_step")]

    @property
    def execution(self) -> Execution:
        if self._execution is None:
            raise SimulatorClosed("Simulator cannot run because it is closed.")
        return self._execution

    @property
    def n_steps(self) -> int:
        host = self._execution and self._execution.host
        return host.step - 1 if host and host.is_calling else self._step_count

    @property
    def time(self) -> float:
        return self.n_steps * self.dt

    @property
    def signals(self) -> LiveSignals | None:
        """The array of each signal, which is current between steps and in Nodes, and can be edited there."""
        if self._live_signals is None and self._execution is not None:
            signals = (signal for op in self.model.operators for signal in op.all_signals)
            live = self._live_signals = LiveSignals(signals, self._view_signal, self._store_signals)
            self._execution.host.before_inspection, self._execution.host.has_edits = live.refresh, live.has_edits
        return self._live_signals

    @property
    def host_operators(self) -> list[Operator]:
        """The operators that run in Python on every time step."""
        return [op for group in self.execution.plan.host_groups for op in group.operators]

    def close(self) -> None:
        self.closed, self._execution, self._live_signals, self._last_input = True, None, None, None
        self._run_loop = None

    def clear_probes(self) -> None:
        self._record_running_chunk()
        for probe in self.model.probes:
            self.model.params[probe] = []
        self.data.reset()

    def reset(self, seed: int | None = None) -> None:
        if self.closed:
            raise SimulatorClosed("Cannot reset closed Simulator.")
        if seed is not None:
            self.seed = seed
        self.apply_edits()
        self.rng = np.random.RandomState(self.seed)
        self.execution.reset(self.rng, self._seeding_order, int(self.seed) - int(self._build_seed))
        self._restart_clock()
        self.clear_probes()

    def reset_signals(self, kept: Collection[Signal], seed: int) -> None:
        """Restart the simulation, so that it depends only on the signals in `kept` and on `seed`.

        Probe data and environments are not affected.
        """
        self.apply_edits()
        self.execution.reset_signals(kept, seed)
        self._restart_clock()

    def _restart_clock(self) -> None:
        self._step_count = self._checked_step_count = 0
        self._last_input = None
        self.refresh_signals()

    def compile(self) -> None:
        """Compile the loop now instead of on the first step."""
        self.execution.leave_batch()
        self.execution.runner.prepare_loop(self._step_count, 1)

    def step(self) -> None:
        self.apply_edits()
        execution, step = self.execution, self._step_count + 1
        execution.leave_batch()
        execution.host.should_stop, runner = None, execution.runner
        while self._step_count < step:
            window = runner.prepare_loop(step - 1, 1)
            state = list(map(np.array, runner.state))
            try:
                self._run_chunk(execution, window, 1, StepInput(step, state))
            except KeyboardInterrupt, jax.errors.JaxRuntimeError:  # Deferring SIGINT would cost more than the step.
                if self._step_count < step:
                    runner.restore_state(state)
                raise
            if self._step_count < step:
                self.apply_edits()

    def run_steps(self, steps: int, progress_bar: Any = None) -> None:
        self.apply_edits()
        progress_bar = self.progress_bar if progress_bar is None else progress_bar
        progress, last_step = Progress("Simulating", "Simulation", steps), self.n_steps + steps
        with ProgressTracker(progress_bar, progress), defer_signals(signal.SIGINT) as is_interrupted:
            # `step` keeps the inputs of the last step, from which `signals` computes transient values.
            if not self._run_chunks(is_interrupted, steps - 1, progress.step) and self.n_steps < last_step:
                self.step()
                progress.step()
            self.execution.check_for_nan(self.n_steps)

    def run_until(self, should_stop: Callable[[], Any] | None, max_steps: int) -> None:
        """Run `max_steps` steps, or to the end of the step in which `should_stop()` is true.

        The condition is evaluated after each host call and after each chunk of steps.
        """
        self.apply_edits()
        self._run_chunks(should_stop, max_steps, None)

    def _run_chunks(
        self, should_stop: Callable[[], Any] | None, max_steps: int, report_steps: Callable[[int], None] | None
    ) -> bool:
        """Return whether the run was stopped."""
        execution, last_step = self.execution, self._step_count + max_steps
        execution.leave_batch()
        execution.host.should_stop = should_stop
        while (first_count := self._step_count) < last_step:
            self.apply_edits()
            window = execution.runner.prepare_loop(first_count, last_step - first_count)
            is_stopped = self._run_chunk(execution, window, last_step - first_count, None)
            if report_steps:
                report_steps(self._step_count - first_count)
            if not execution.host.is_in_step and (is_stopped or (should_stop and should_stop())):
                return True
        return False

    def _run_chunk(self, execution: Execution, window: Window, max_steps: int, step_input: StepInput | None) -> bool:
        """Return whether a kernel requested a stop."""
        runner, first_count = execution.runner, self._step_count
        step_count, is_stopped = self._run_loop(window, first_count, max_steps)
        self._last_input, final_count = step_input if step_count else None, first_count + step_count
        try:
            self.record_samples(window.select_samples(runner.probe_buffers, self._step_count, final_count), final_count)
        finally:
            self.refresh_signals()
            if execution.host.is_cancelled:
                raise_invalid(execution.host.finish_calls)(final_count)
        self.check_state()
        return is_stopped

    def _record_running_chunk(self) -> None:
        """In a Node, store the samples of the steps that the loop has completed."""
        if self._execution is not None and (host := self._execution.host).buffers and host.is_on_this_thread:
            runner = self._execution.runner
            buffers = host.buffers[len(runner.state) :]
            if runner.window is not None:
                self.record_samples(runner.window.select_samples(buffers, self._step_count, self.n_steps), self.n_steps)

    def record_samples(self, samples: Sequence[NDArray], step_count: int) -> None:
        """Store the rows of each probe group, and advance the clock to `step_count` steps."""
        self._step_count, invalid_probe = step_count, None
        for rows, columns in zip(samples, self._probe_columns, strict=True):
            for probe, index, shape, dtype, is_checked in columns:
                values = np.array(rows if len(columns) == 1 else rows[:, index], dtype)
                self.model.params[probe].extend(values if len(shape) == 1 else values.reshape(len(rows), *shape))
                invalid_probe = probe if is_checked and has_nan(values) else invalid_probe
        if invalid_probe is not None:
            raise FloatingPointError(NAN_MESSAGE.format(name=invalid_probe, step=step_count))

    def check_state(self) -> None:
        """Raise the error that a kernel has flagged, or for NaN in the state."""
        self.execution.check_error_flags()
        if not 0 <= self._step_count - self._checked_step_count < NAN_CHECK_INTERVAL:
            self._checked_step_count = self._step_count
            self.execution.check_for_nan(self._step_count)

    def _view_signal(self, base: Signal) -> Any:
        execution, model = self.execution, self.model
        is_calling = execution.host.is_calling
        if base is model.step or base is model.time:
            step = self.n_steps + is_calling
            return np.array(step if base is model.step else step * self.dt)
        if base in execution.plan.transient_bases:
            step_input = StepInput(self.n_steps + 1, execution.state) if is_calling else self._last_input
            if step_input is not None:
                return compute_transient(execution, step_input, base)
        return execution.view_signal(base)

    def _store_signals(self, values: Mapping[Signal, Any]) -> None:
        execution = self.execution
        if self.model.step in values:
            self._step_count, self._last_input = int(values[self.model.step]), None
        transient_bases = execution.plan.transient_bases
        execution.write_signals({base: value for base, value in values.items() if base not in transient_bases})

    def apply_edits(self) -> None:
        if self._live_signals is not None and self._live_signals.mirrors:
            self._live_signals.apply_edits()

    def refresh_signals(self) -> None:
        if self._live_signals is not None and self._live_signals.mirrors:
            self._live_signals.refresh()

    def read_signal(self, base: Signal) -> NDArray:
        """Return the value of a state signal or a constant, as an array that later steps do not modify."""
        if self._live_signals is not None and base in self._live_signals.mirrors:
            return self._live_signals[base].copy()
        return self._view_signal(base).copy()

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        """Set state signals or constants."""
        if self.execution.host.is_calling and (signals := self.signals) is not None:
            for base, value in values.items():
                signals[base] = value
            return
        self.apply_edits()
        self._store_signals(values)
        self.refresh_signals()
