"""The run-time values of one planned model."""

import copy
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.neurons import SimNeurons
from nengo.builder.processes import SimProcess
from nengo.exceptions import SimulationError
from nengo.utils.numpy import maxint
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.compiler.chunks import ChunkRunner
from nengo_rl.backends.compiler.host import Host
from nengo_rl.backends.compiler.host_groups import StepFactory, create_group
from nengo_rl.backends.compiler.plan import Plan
from nengo_rl.backends.devices import check_not_forked
from nengo_rl.backends.kernel import SimKernel
from nengo_rl.backends.restart import get_kernel_seeds, offset_seeds, replace_seed, reseed_operator, restart_step
from nengo_rl.backends.signal_values import DerivedSignal, SignalValues

NAN_MESSAGE = "invalid value (NaN) encountered in {name}, by time step {step}"


def has_nan(array: NDArray) -> bool:
    return array.size > 0 and math.isnan(array.item(array.argmax()))  # argmax finds the first NaN.


class Execution:
    """The state, the constants, the input tables and the host operators of a Plan.

    Attributes:
        values: The arrays of the constants, and those that host operators read and write.
        get_batch_bank: While a batch holds the state, returns this member's part of the bank with an index.
        is_modified: Set by every write, so that a batch can tell when to upload the arrays again.
    """

    def __init__(self, plan: Plan, device: Any) -> None:
        self.plan, self._model, self.values = plan, plan.lowered.model, SignalValues()
        host_operators = [op for group in plan.host_groups for op in group.operators]
        for op in host_operators:
            op.init_signals(self.values)
        self.groups = [create_group(group, self._model, self.values) for group in plan.host_groups]
        self.host = Host(self.groups)
        tables = plan.tables
        self.get_rows = lambda first_step, row_count: [table.get_rows(first_step, row_count) for table in tables]
        self.runner = ChunkRunner(plan, device, self.host, self.get_rows)
        self.runner.constants = [bank.pack({}) for bank in plan.constants]
        self.get_batch_bank: Callable[[int], NDArray] | None = None
        self.is_modified = True
        self.locations = {
            span.source: (index, slice(span.start, span.start + span.length))
            for index, bank in enumerate(plan.state)
            for span in bank.spans
        }
        self._host_bases = {signal.base for op in host_operators for signal in op.sets + op.updates}
        self._seed_signals = get_kernel_seeds(plan.lowered.operators)
        self._checked_kernels = [op for op in self._model.operators if isinstance(op, SimKernel) and op.error_message]
        self._checked_banks = {index: base for base, (index, _) in self.locations.items() if base in plan.stock_bases}

    @cached_property
    def _operator_indices(self) -> dict[Operator, int]:
        return {op: index for index, op in enumerate(self._model.operators)}

    @property
    def state(self) -> list[NDArray]:
        """Views of the state banks, which are valid until the next step."""
        return [self.read_bank(index) for index in range(len(self.plan.state))]

    def read_bank(self, index: int) -> NDArray:
        check_not_forked()
        if self.get_batch_bank is not None:
            return self.get_batch_bank(index)
        if not self.host.is_calling:
            return np.asarray(self.runner.state[index])
        if not self.host.buffers:
            raise SimulationError("The simulator's state is not accessible from an environment; use a Node")
        return np.asarray(self.host.buffers[index])

    def leave_batch(self) -> None:
        """Take this member's state from the batch that holds it."""
        if self.get_batch_bank is not None:
            self.runner.state, self.get_batch_bank = [np.array(bank) for bank in self.state], None
            self.runner.needs_upload = True
        self.is_modified = True

    def view_signal(self, base: Signal) -> Any:
        """Return the value of a state signal or a constant, which is valid until the next step."""
        if base not in self.locations:
            return self.values[base]
        bank_index, index = self.locations[base]
        return self.read_bank(bank_index).reshape(-1)[index].reshape(base.shape)

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        self.leave_batch()
        state = self.runner.state
        for base, value in values.items():
            if base in self.locations:
                bank_index, _ = self.locations[base]
                if not isinstance(state[bank_index], np.ndarray):
                    state[bank_index] = np.array(state[bank_index])
                self.view_signal(base)[...] = value
            if base not in self.locations or base in self._host_bases:
                self._write_constant(base, value)
        self.runner.needs_upload = True

    def _write_constant(self, base: Signal, value: Any) -> None:
        array = self.values.make_writable(base)
        if base.sparse:
            array.data[...] = value.data
        else:
            array[...] = value
        for index, bank in enumerate(self.plan.constants):
            sources = dict.fromkeys(span.source for span in bank.spans)
            derived = [source for source in sources if isinstance(source, DerivedSignal) and source.source.base is base]
            for source in derived:
                self.values.make_writable(source)[...] = source.derive(self.values[source.source])
            if derived or base in sources:
                self.runner.constants[index] = bank.pack(self.values)

    def _restore_signals(self, kept: Collection[Signal]) -> None:
        """Restore the initial value of every state signal that is not in `kept`."""
        check_not_forked()
        if kept:
            self.leave_batch()
        self.get_batch_bank, self.is_modified = None, True
        self.runner.state = [
            self.runner.state[index]
            if all(span.source in kept for span in bank.spans)
            else bank.pack({span.source: self.view_signal(span.source) for span in bank.spans if span.source in kept})
            for index, bank in enumerate(self.plan.state)
        ]
        self.runner.needs_upload = True
        for base in self._host_bases:
            if base not in kept:
                self.values.reset(base)

    def _restart_operators(
        self, seed_operator: Callable[[Operator], Any], create_step: StepFactory, has_environments: bool
    ) -> None:
        self.host.discard_results()
        for table in self.plan.tables:
            table.restart(seed_operator(table.source).process, self._model.dt)
            self.runner.window = None
        for group in self.groups:
            group.restart(create_step, has_environments)

    def reset(self, rng: np.random.RandomState, seeding_order: Sequence[Operator], neuron_offset: int) -> None:
        """Restart everything, as `nengo.Simulator.reset` does with `rng`.

        Args:
            seeding_order: The processes that take their seeds from `rng`.
            neuron_offset: Added to the seeds of stochastic neurons.
        """
        model, seeds = self._model, {op: rng.randint(maxint) for op in seeding_order}

        def seed_operator(op: Operator) -> Operator:
            if isinstance(op, SimProcess):
                return replace_seed(op, seeds.get(op, op.process.seed or 0))
            if isinstance(op, SimNeurons) and op.state_extra:
                seed = copy.deepcopy(next(iter(op.state_extra.values()))).randint(maxint)
                if neuron_offset:
                    return replace_seed(op, (seed + neuron_offset) % 2**32)
                op = copy.copy(op)
                op.state_extra = copy.deepcopy(op.state_extra)
            return op

        self._restore_signals(())
        edited = [base for base in self.values if not (base.is_view or base.readonly or base in self.locations)]
        self.write_signals({base: base.initial_value for base in edited})
        if neuron_offset:
            lowered = [self.plan.lowered.replacements[op] for op in model.operators if isinstance(op, SimNeurons)]
            signals = get_kernel_seeds(op for members in lowered for op in members or ())
            signals += [entry["seed"] for entry in model.sig.values() if entry.get("seed") in self._seed_signals]
            self.write_signals(offset_seeds(signals, neuron_offset))
        self._restart_operators(seed_operator, lambda op: seed_operator(op).make_step(self.values, model.dt, rng), True)

    def reset_signals(self, kept: Collection[Signal], seed: int) -> None:
        """Restart all but the environments and the signals in `kept`, from `seed`."""
        self._restore_signals(kept)
        self.write_signals(offset_seeds(self._seed_signals, seed))
        indices, dt = self._operator_indices, self._model.dt
        self._restart_operators(
            lambda op: reseed_operator(op, indices[op], seed),
            lambda op: restart_step(op, indices[op], self.values, dt, seed),
            False,
        )

    def check_error_flags(self) -> None:
        for kernel in self._checked_kernels:
            kernel.check_error_flag(self.view_signal)

    def check_for_nan(self, step: int) -> None:
        for index, base in self._checked_banks.items():
            if has_nan(self.read_bank(index)):
                names = (span.source for span in self.plan.state[index].spans if has_nan(self.view_signal(span.source)))
                raise FloatingPointError(NAN_MESSAGE.format(name=next(names, base).name, step=step))
