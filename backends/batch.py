"""Simulation of many structurally identical networks with one compiled program."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import jax
import nengo
import numpy as np
from nengo.builder import Model
from nengo.cache import NoDecoderCache
from nengo.simulator import SimulationData
from numpy.typing import NDArray

from nengo_rl.backends.compiler.compilation import compile_loop
from nengo_rl.backends.compiler.loop import LoopInput
from nengo_rl.backends.devices import check_not_forked
from nengo_rl.backends.simulator import Simulator


def stack_members(members: Iterable[Sequence[Any]]) -> list[NDArray]:
    """Turn one list of arrays per member into one list of arrays with a leading batch axis."""
    return [np.stack(arrays) for arrays in zip(*members, strict=True)]


class BatchSimulator:
    """Runs networks that differ only in seeds and parameter values, each with its own state.

    A member that raises an exception stops with a warning, and the others continue.

    Args:
        device: "cpu" or "gpu".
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
        dtype: str = "float32",
        is_vectorized: bool | None = None,
    ) -> None:
        self.is_vectorized = device == "gpu" if is_vectorized is None else is_vectorized
        self.simulators: list[Simulator] = []
        self.errors: dict[int, BaseException] = {}
        self.dt, self.n_steps = dt, 0
        self._constants: Any = None
        self._loop: Any = None
        with ExitStack() as stack:
            for index, network in enumerate(networks):
                model = Model(dt=dt, decoder_cache=NoDecoderCache())
                self.simulators.append(
                    stack.enter_context(Simulator(network, model=model, progress_bar=False, device=device, dtype=dtype))
                )
                if self.simulators[index].execution.plan.program != self.simulators[0].execution.plan.program:
                    raise ValueError(
                        f"Network {index} differs from network 0 in structure or size; a batch can vary only values"
                    )
            if not self.simulators:
                raise ValueError("A batch needs at least one network")
            self._stack = stack.pop_all()

    @property
    def data(self) -> list[SimulationData]:
        """The probe data of each member."""
        return [simulator.data for simulator in self.simulators]

    def run(self, time_in_seconds: float) -> None:
        self.run_steps(round(time_in_seconds / self.dt))

    def run_steps(self, steps: int) -> None:
        check_not_forked()
        if self.is_vectorized:
            self._run_vectorized(steps)
        else:
            for index, simulator in enumerate(self.simulators):
                self._call_member(index, simulator.run_steps, steps)
        self.n_steps += steps

    def _call_member(self, index: int, function: Any, *arguments: Any) -> None:
        if index not in self.errors:
            try:
                function(*arguments)
            except Exception as error:
                self.errors[index] = error
                warnings.warn(f"Batch member {index} stopped: {error!r}", RuntimeWarning, stacklevel=4)

    def _run_vectorized(self, steps: int) -> None:
        executions = [simulator.execution for simulator in self.simulators]
        plan, device = executions[0].plan, executions[0].device
        if self._constants is None:
            self._constants = jax.device_put(stack_members(execution.constants for execution in executions), device)
        state = jax.device_put(stack_members(execution.state for execution in executions), device)
        tokens = np.array([execution.host.token for execution in executions], np.float32)
        for start in range(self.n_steps, self.n_steps + steps, plan.chunk_size):
            step_limit = min(plan.chunk_size, self.n_steps + steps - start)
            tables = stack_members(execution.create_tables(start, step_limit) for execution in executions)
            inputs = LoopInput(
                state, self._constants, tables, tokens, executions[0].create_sample_rows(start), np.int32(step_limit)
            )
            with jax.enable_x64(plan.program.dtype == "float64"), ExitStack() as stack:
                for index, execution in enumerate(executions):
                    stack.enter_context(execution.host.serve_calls(start, self.errors.get(index)))
                self._loop = self._loop or compile_loop(plan.program, device, inputs)
                outputs = jax.block_until_ready(self._loop(inputs))
            state, buffers = outputs.state, jax.device_get(outputs.probe_buffers)
            for index, simulator in enumerate(self.simulators):
                self._call_member(
                    index, simulator.record_chunk, inputs, [buffer[index] for buffer in buffers], step_limit
                )
        arrays = jax.device_get(state)
        for index, execution in enumerate(executions):
            execution.state = [array[index, ...] for array in arrays]
            self._call_member(index, execution.check_error_flags)

    def reset(self) -> None:
        for simulator in self.simulators:
            simulator.reset()
        self.errors, self.n_steps = {}, 0

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
