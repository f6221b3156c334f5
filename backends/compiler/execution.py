"""The run-time state of one planned model."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import nengo
import numpy as np
from nengo.builder import Model, Signal
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.compiler.compilation import compile_loop
from nengo_rl.backends.compiler.host import Host
from nengo_rl.backends.compiler.loop import LoopInput, LoopOutput
from nengo_rl.backends.compiler.planner import Plan
from nengo_rl.backends.devices import check_not_forked
from nengo_rl.backends.reference import get_array
from nengo_rl.backends.restart import offset_seeds


class Execution:
    """Holds the arrays of a Plan between chunks.

    Args:
        values: The simulator's SignalDict, which host operators read and write.
    """

    def __init__(self, plan: Plan, model: Model, values: Any, rng: np.random.RandomState, device: Any) -> None:
        self.plan, self.device = plan, device
        self.host = Host(plan.host_groups, model, values, rng)
        self._model, self._values = model, values
        self._banks = [bank for bank, _ in plan.layout.state]
        self._locations = {
            run.source: (index, slice(run.start, run.start + run.length))
            for index, bank in enumerate(self._banks)
            for run in bank.runs
        }
        self._indices = {op: index for index, op in enumerate(model.operators)}
        self._host_bases = {
            signal.base for group in plan.host_groups for op in group.operators for signal in op.sets + op.updates
        }
        self._token = np.asarray(self.host.token, plan.program.dtype)
        self._loop: Callable[[LoopInput], LoopOutput] | None = None
        self._initial_state: list[Any] = []
        self.upload_signals()

    def upload_signals(self) -> None:
        """Replace the state and the constants with the values in the SignalDict."""
        self.state: list[Any] = [bank.pack(self._values) for bank in self._banks]
        self.constants: list[Any] = [bank.pack(self._values) for bank in self.plan.layout.constants]
        self._is_on_device = False

    def download_signals(self) -> None:
        """Write the state to the SignalDict."""
        for base in self._locations:
            self._values[base] = self.read_signal(base)

    def read_signal(self, base: Signal) -> NDArray:
        """Return the value of a state signal or a constant. Later steps do not modify the returned array."""
        if base not in self._locations:
            return get_array(self._values, base).copy()
        bank_index, index = self._locations[base]
        return np.asarray(self.state[bank_index]).reshape(-1)[index].reshape(base.shape)

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        for base, value in values.items():
            if base not in self._locations:
                self._write_constant(base, value)
                continue
            bank_index, index = self._locations[base]
            array = np.array(self.state[bank_index])
            array.reshape(-1)[index] = np.ravel(value)
            self.state[bank_index] = array

    def _write_constant(self, base: Signal, value: ArrayLike) -> None:
        get_array(self._values, base)[...] = value
        for index, bank in enumerate(self.plan.layout.constants):
            if any(run.source is base for run in bank.runs):
                self.constants[index], self._is_on_device = bank.pack(self._values), False

    def reset_signals(self, kept: Collection[Signal], seed: int) -> None:
        """Restore the initial value of every state signal that is not in `kept`, and reseed the operators."""
        check_not_forked()
        for base in self._host_bases:
            if base not in kept:
                self._values.reset(base)
        self.host.restart(self._indices, seed)
        for table in self.plan.tables:
            table.restart(self._indices[table.source], self._model.dt, seed)
        if not self._initial_state:
            self._initial_state = jax.device_put([bank.pack({}) for bank in self._banks], self.device)
        state, merged_values = list(self._initial_state), {}
        for base in self._locations.keys() & kept:
            bank_index, _ = self._locations[base]
            if len(self._banks[bank_index].runs) == 1:
                state[bank_index] = self.state[bank_index]
            else:
                merged_values[base] = self.read_signal(base)
        self.state = state
        self.write_signals(merged_values | offset_seeds(self.plan.seed_signals, seed))

    def create_tables(self, completed_steps: int, step_limit: int) -> list[NDArray]:
        """Return the input tables for up to `step_limit` steps, at most the plan's chunk size."""
        plan, tables = self.plan, []
        for table in plan.tables:
            tables.append(np.zeros((plan.chunk_size, table.output.size), plan.program.dtype))
            tables[-1][:step_limit] = table.get_rows(completed_steps + 1, step_limit)
        return tables

    def create_sample_rows(self, completed_steps: int) -> list[NDArray]:
        masks = (
            (completed_steps + 1 + np.arange(self.plan.chunk_size)) % period < 1 for period in self.plan.probe_groups
        )
        return [np.where(is_sampled, is_sampled.cumsum() - 1, -1).astype(np.int32) for is_sampled in masks]

    def check_error_flags(self) -> None:
        for kernel in self.plan.checked_kernels:
            kernel.check_error_flag(self.read_signal)

    def run_chunk(self, completed_steps: int, step_limit: int) -> tuple[LoopInput, LoopOutput]:
        check_not_forked()
        with jax.enable_x64(self.plan.program.dtype == "float64"):
            if not self._is_on_device:
                self.constants, self._is_on_device = jax.device_put(self.constants, self.device), True
            tables = self.create_tables(completed_steps, step_limit)
            sample_rows = self.create_sample_rows(completed_steps)
            inputs = LoopInput(self.state, self.constants, tables, self._token, sample_rows, np.int32(step_limit))
            self._loop = self._loop or compile_loop(self.plan.program, self.device, inputs)
            with self.host.serve_calls(completed_steps):
                outputs = self._loop(inputs)
                outputs.token.block_until_ready()
        self.state = list(outputs.state)
        return inputs, outputs

    def split_samples(self, inputs: LoopInput, buffers: list[Any], step_count: int) -> dict[nengo.Probe, NDArray]:
        """Return the samples that each probe took in the first `step_count` steps of a chunk."""
        samples = {}
        for probes, rows, buffer in zip(self.plan.probe_groups.values(), inputs.sample_rows, buffers, strict=True):
            values, start = np.asarray(buffer)[: np.count_nonzero(rows[:step_count] >= 0)], 0
            for probe in probes:
                signal = self._model.sig[probe]["in"]
                columns = values[:, start : start + signal.size]
                samples[probe] = columns.astype(signal.dtype).reshape(len(values), *signal.shape)
                start += signal.size
        return samples
