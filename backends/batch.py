"""Simulation of many structurally identical networks with one compiled program."""

import signal
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, Self

import nengo
import numpy as np
from nengo.builder import Model
from nengo.cache import NoDecoderCache
from nengo.exceptions import SimulationError
from nengo.simulator import SimulationData
from numpy.typing import NDArray

from nengo_rl.backends.compiler.chunks import ChunkRunner
from nengo_rl.backends.compiler.host import Host
from nengo_rl.backends.compiler.lowering import LoweredModel
from nengo_rl.backends.compiler.plan import Plan
from nengo_rl.backends.devices import check_not_forked
from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.backends.simulator import Simulator


def stack_members(members: Iterable[Sequence[Any]]) -> list[NDArray]:
    """Turn one list of arrays per member into one list of arrays with a leading batch axis."""
    return [np.stack(arrays) for arrays in zip(*members, strict=True)]


def select_member(download_bank: Callable[[int], NDArray], host: Host, index: int, bank_index: int) -> NDArray:
    if host.is_calling:
        raise SimulationError("The state of a vectorized batch is not accessible from a Node; use is_vectorized=False")
    return download_bank(bank_index)[index, ...]


class MemberSimulator(Simulator):
    """The simulator of network `index`, which reuses the plan `template` of network 0."""

    def __init__(self, network: nengo.Network, dt: float, index: int, template: Plan | None, **options: Any) -> None:
        self._index, self._template = index, template
        super().__init__(network, model=Model(dt=dt, decoder_cache=NoDecoderCache()), progress_bar=False, **options)

    def create_plan(self, lowered: LoweredModel) -> Plan:
        template = getattr(self, "_template", None)  # An unpickled member has none.
        if template is None:
            return super().create_plan(lowered)
        if lowered.describe_structure() == template.structure:
            return template.transfer(lowered)
        plan = super().create_plan(lowered)  # Different operators can still give the same program.
        if plan.program != template.program:
            raise ValueError(
                f"Network {self._index} differs from network 0 in structure or size; a batch can vary only values"
            )
        return plan


class BatchGroup:
    """The host group `index` of every member. One that has stopped outputs zeros."""

    def __init__(self, batch: BatchSimulator, index: int, size: int) -> None:
        self._groups = [simulator.execution.groups[index] for simulator in batch.simulators]
        self._errors, self.failures = batch.errors, batch.failures
        self.result = np.zeros((len(self._groups), size))

    def run(self, argument: NDArray, step: int) -> None:
        for index, group in enumerate(self._groups):
            if index not in self._errors and index not in self.failures:
                try:
                    group.run(argument[index], step)
                    self.result[index] = group.result
                except Exception as error:
                    self.failures[index], self.result[index] = (error, step), 0


class BatchSimulator:
    """Runs networks that differ only in seeds and parameter values, each with its own state.

    A member that raises an exception stops with a warning, and the others continue.

    Args:
        device: "cpu" or "gpu".
        dtype: The precision, as for `Simulator`.
        is_vectorized: Step all members at once, which is the default on a GPU. A CPU is faster
            when the members take turns, because each then stays in its cache.

    Attributes:
        simulators: One `Simulator` per network.
        errors: The exception of each member that has stopped, by index.
    """

    def __init__(
        self,
        networks: Iterable[nengo.Network],
        dt: float = 0.001,
        *,
        device: str = "cpu",
        dtype: str | None = None,
        is_vectorized: bool | None = None,
    ) -> None:
        self.is_vectorized = device == "gpu" if is_vectorized is None else is_vectorized
        self.simulators: list[Simulator] = []
        self.errors: dict[int, BaseException] = {}
        self.failures: dict[int, tuple[Exception, int]] = {}  # In the running chunk, with their time steps.
        self.dt, self.n_steps = dt, 0
        self._runner: ChunkRunner | None = None
        with ExitStack() as stack:
            for index, network in enumerate(networks):
                template = self.simulators[0].execution.plan if index else None
                member = MemberSimulator(network, dt, index, template, device=device, dtype=dtype)
                self.simulators.append(stack.enter_context(member))
            if not self.simulators:
                raise ValueError("A batch needs at least one network")
            self._stack = stack.pop_all()

    @property
    def data(self) -> list[SimulationData]:
        """The probe data of each member."""
        return [simulator.data for simulator in self.simulators]

    def compile(self) -> None:
        """Compile the loop, and put the members' values on the device, now instead of on the first step."""
        if self.is_vectorized:
            self._prepare_runner().prepare_loop(self.n_steps, 1)
        else:
            for simulator in self.simulators:
                simulator.compile()

    def run(self, time_in_seconds: float) -> None:
        self.run_steps(round(time_in_seconds / self.dt))

    def run_steps(self, steps: int) -> None:
        check_not_forked()
        if self.is_vectorized:
            self._run_vectorized(self.n_steps + steps)
        else:
            for index, simulator in enumerate(self.simulators):
                self._call_member(index, simulator.run_steps, steps)
            self.n_steps += steps

    def _call_member(self, index: int, function: Any, *arguments: Any) -> None:
        if index not in self.errors:
            try:
                function(*arguments)
            except Exception as error:
                self._stop_member(index, error)

    def _stop_member(self, index: int, error: Exception) -> None:
        self.errors[index] = error
        warnings.warn(f"Batch member {index} stopped: {error!r}", RuntimeWarning, skip_file_prefixes=(__file__[:-3],))

    def _prepare_runner(self) -> ChunkRunner:
        """Return the runner of the whole batch, with the values that were written to any member."""
        executions = [simulator.execution for simulator in self.simulators]
        if self._runner is None:
            plan, device = executions[0].plan, executions[0].runner.device
            sizes = (sum(signal.size for signal in group.outputs) for group in plan.host_groups)
            host = Host([BatchGroup(self, index, size) for index, size in enumerate(sizes)])

            def get_rows(first_step: int, row_count: int) -> list[NDArray]:
                return stack_members(execution.get_rows(first_step, row_count) for execution in executions)

            self._runner = ChunkRunner(plan, device, host, get_rows, (len(executions),))
        for simulator in self.simulators:
            simulator.apply_edits()
        if any(execution.is_modified for execution in executions):
            runner = self._runner
            runner.state = stack_members(execution.state for execution in executions)
            runner.constants = stack_members(execution.runner.constants for execution in executions)
            runner.needs_upload, runner.window = True, None
            self._share_state(runner)
        return self._runner

    def _share_state(self, runner: ChunkRunner) -> None:
        """Let the members read the state, which downloads each bank when one of them first needs it."""
        download_bank = cache(lambda bank_index: np.array(runner.state[bank_index]))
        for index, simulator in enumerate(self.simulators):
            execution = simulator.execution
            execution.get_batch_bank = partial(select_member, download_bank, runner.host, index)
            execution.runner.state, execution.is_modified = [], False

    def _run_vectorized(self, last_step: int) -> None:
        runner = self._prepare_runner()
        with defer_signals(signal.SIGINT) as has_signal:
            try:
                while self.n_steps < last_step and (runner.host.is_in_step or not has_signal()):
                    self._run_chunk(runner, last_step - self.n_steps)
            finally:
                self._share_state(runner)
        for index, simulator in enumerate(self.simulators):
            simulator.refresh_signals()
            self._call_member(index, simulator.check_state)

    def _run_chunk(self, runner: ChunkRunner, max_steps: int) -> None:
        first_count, window = self.n_steps, runner.prepare_loop(self.n_steps, max_steps)
        self.n_steps += runner.run(window, first_count, max_steps)[0]
        buffers = [np.asarray(buffer) for buffer in runner.probe_buffers]
        samples = window.select_samples(buffers, first_count, self.n_steps)
        for index, simulator in enumerate(self.simulators if self.n_steps > first_count else ()):
            error, failed_step = self.failures.pop(index, (None, 0))
            step_count = self.n_steps if error is None else failed_step - 1
            rows = samples if error is None else window.select_samples(buffers, first_count, step_count)
            self._call_member(index, simulator.record_samples, [group[index] for group in rows], step_count)
            if error is not None:
                self._stop_member(index, error)
        runner.host.finish_calls(self.n_steps)

    def reset(self) -> None:
        for simulator in self.simulators:
            simulator.reset()
        self.errors.clear()
        self.failures.clear()
        self.n_steps = 0

    def close(self) -> None:
        self._stack.close()
        self._runner = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
