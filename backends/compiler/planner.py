"""Planning of a Program from the operators of a built model."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import nengo
import numpy as np
from nengo.builder import Model, Operator, Signal
from nengo.builder.operator import Copy, Reset
from nengo.exceptions import BuildError

from nengo_rl.backends.compiler.host import HostGroup
from nengo_rl.backends.compiler.layout import Layout
from nengo_rl.backends.compiler.lowering import lower_operator
from nengo_rl.backends.compiler.memory import Run, SymbolicMemory, get_element_offsets, split_segments
from nengo_rl.backends.compiler.program import HostInstruction, KernelInstruction, ProbeWrite, Program, Read
from nengo_rl.backends.compiler.schedule import schedule_groups
from nengo_rl.backends.compiler.tables import SimTable
from nengo_rl.backends.kernel import SimKernel, create_signal
from nengo_rl.backends.restart import get_kernel_seeds

MAX_CHUNK_STEPS = 2048
MAX_CHUNK_ELEMENTS = 2**18  # Bounds the probe buffers and input tables of one chunk.


def get_written_signals(op: Operator) -> list[Signal]:
    return op.sets + op.incs + op.updates


def get_merge_key(lowered: Sequence[Operator] | None, is_merging: bool) -> Hashable:
    """Return a key that is equal for operators that can run as one instruction."""
    if lowered is None:
        return "host"
    kernels = [op for op in lowered if isinstance(op, SimKernel)]
    if not kernels:
        return None
    if not is_merging:
        return kernels[0]
    return tuple(
        (op.function, op.increment_names, *((name, s.shape, s.dtype.kind) for name, s in op.arguments.items()))
        for op in kernels
    )


class Plan:
    """A Program, and the signals, host operators, tables and probes that its arrays stand for.

    Attributes:
        chunk_size: Maximum number of time steps in one call of the compiled loop.
        probe_groups: Probes by sampling period, in time steps.
    """

    def __init__(
        self,
        model: Model,
        successors: Mapping[Operator, Sequence[Operator]],
        rng: np.random.RandomState,
        dtype: str,
        is_merging: bool,
    ) -> None:
        self.host_groups: list[HostGroup] = []
        self.tables: dict[SimTable, int] = {}
        self.probe_groups: dict[float, list[nengo.Probe]] = defaultdict(list)
        self._model, self._memory = model, SymbolicMemory()
        self._instructions: list[KernelInstruction | HostInstruction] = []
        lowered = {op: lower_operator(op, model, rng) for op in model.operators}
        self._users: dict[Signal, set[Operator]] = defaultdict(set)
        self._writers: dict[Signal, set[Operator]] = defaultdict(set)
        for op, replacements in lowered.items():
            for member in [op, *(replacements or ())]:
                for signal in member.all_signals:
                    self._users[signal.base].add(op)
                for signal in get_written_signals(member):
                    self._writers[signal.base].add(op)
        self.layout = Layout(frozenset(self._writers), dtype)
        self.checked_kernels = [op for op in model.operators if isinstance(op, SimKernel) and op.error_message]
        self.seed_signals = get_kernel_seeds(op for members in lowered.values() for op in members or ())
        self.layout.allocate_state([model.step])
        merge_keys = {op: get_merge_key(lowered[op], is_merging) for op in model.operators}
        for group in schedule_groups(model.operators, successors, merge_keys):
            if merge_keys[group[0]] == "host":
                self._add_host_group(group)
            elif merge_keys[group[0]] is None:
                for op in group:
                    for member in lowered[op] or ():
                        self._add_group([member])
            else:
                for members in zip(*(lowered[op] or () for op in group), strict=True):
                    self._add_group(members)
        self.program = self._create_program()

    def _create_program(self) -> Program:
        model, layout, memory = self._model, self.layout, self._memory
        for probe in model.probes:
            self.probe_groups[1 if probe.sample_every is None else probe.sample_every / model.dt].append(probe)
        values = {
            period: self._read_flat([model.sig[probe]["in"] for probe in probes])
            for period, probes in self.probe_groups.items()
        }
        step_elements = sum(value.shape[0] / max(period, 1) for period, value in values.items())
        step_elements += sum(table.output.size for table in self.tables)
        self.chunk_size = max(1, min(MAX_CHUNK_STEPS, int(MAX_CHUNK_ELEMENTS / max(step_elements, 1))))
        probes = tuple(
            ProbeWrite(value, math.ceil(self.chunk_size / max(period, 1)) + (period > 1), period > 1)
            for period, value in values.items()
        )
        kernels = [op for op in model.operators if isinstance(op, SimKernel)]
        stop_flags = self._read_flat([op.results["stop_flag"] for op in kernels if "stop_flag" in op.results])
        # Reading the next state can append further banks, which this loop then visits.
        next_state = [
            layout.create_read(memory.read_concatenated(run.source for run in bank.runs), bank.shape, bank.dtype)
            for bank, _ in layout.state
        ]
        return Program(
            layout.dtype,
            tuple(layout.constants.values()),
            tuple(source for _, source in layout.state),
            tuple(self.tables.values()),
            tuple(self._instructions),
            tuple(next_state),
            probes,
            stop_flags,
        )

    def _read_flat(self, signals: Sequence[Signal]) -> Read:
        shape = (sum(signal.size for signal in signals),)
        return self.layout.create_read(self._memory.read_concatenated(signals), shape, self.layout.dtype)

    def _add_group(self, group: Sequence[Any]) -> None:
        if isinstance(group[0], SimKernel):
            self._add_kernels(group)
            return
        for op in group:
            if isinstance(op, Reset):
                value = create_signal(np.full(op.dst.size, op.value), "reset") if op.value else None
                self._memory.write(op.dst, self._memory.read(value) if value else [])
            elif isinstance(op, Copy):
                self._add_copy(op)
            else:
                self.tables[op] = self.layout.allocate_index()
                self._memory.write(op.output, [Run(0, self.tables[op], 0, op.output.size)])

    def _add_copy(self, op: Copy) -> None:
        source_segments = target_segments = None
        if op.src_slice is not None or op.dst_slice is not None or op.src.shape != op.dst.shape:
            source, target = (
                get_element_offsets(signal)[... if index is None else index]
                for signal, index in ((op.src, op.src_slice), (op.dst, op.dst_slice))
            )
            if not op.inc and np.unique(target).size < target.size:
                raise BuildError(f"{op}: dst_slice has repeated indices, which requires inc=True")
            if source.size != target.size:
                source = np.broadcast_to(source, target.shape)
            source_segments, target_segments = split_segments(source), split_segments(target)
        runs = self._memory.read(op.src, source_segments)
        self._memory.write(op.dst, runs, is_increment=op.inc, segments=target_segments)

    def _get_input_location(self, op: SimKernel) -> tuple[int, int]:
        """Return a sort key that makes a merged group read its computed inputs contiguously."""
        runs = (run for signal in op.arguments.values() for run in self._memory.read(signal))
        return next(((run.source, run.offset) for run in runs if isinstance(run.source, int)), (0, 0))

    def _add_kernels(self, group: Sequence[SimKernel]) -> None:
        memory, layout = self._memory, self.layout
        group = [op for op in group if op.linear_in is None or memory.read(op.arguments[op.linear_in])]
        if not group:
            return
        group.sort(key=self._get_input_location)
        first, arguments = group[0], []
        group_shape = (len(group),) if len(group) > 1 else ()
        for name, signal in first.arguments.items():
            runs = memory.read_concatenated(op.arguments[name] for op in group)
            arguments.append((name, layout.create_read(runs, group_shape + signal.shape, layout.get_dtype(signal))))
        results = tuple((name, layout.allocate_index()) for name in first.results)
        self._instructions.append(KernelInstruction(first.function, len(group) > 1, tuple(arguments), results))
        for name, source in results:
            for index, op in enumerate(group):
                signal = op.results[name]
                run = Run(0, source, index * signal.size, signal.size)
                memory.write(signal, [run], is_increment=name in op.increment_names)

    def _add_host_group(self, operators: Sequence[Operator]) -> None:
        """Add one callback for `operators`. State that one of them has to itself stays on the host."""
        model = self._model
        probed_bases = {model.sig[probe]["in"].base for probe in model.probes}
        inputs, outputs = [], []
        for op in operators:
            shared_updates = [signal for signal in op.updates if self._writers[signal.base] != {op}]
            inputs += [
                signal
                for signal in op.reads + op.incs + shared_updates
                if self._writers[signal.base] and signal not in (model.step, model.time)
            ]
            outputs += [
                signal
                for signal in get_written_signals(op)
                if self._users[signal.base] != {op} or signal.base in probed_bases or signal in op.incs
            ]
        inputs, outputs = list(dict.fromkeys(inputs)), list(dict.fromkeys(outputs))
        source, offset = self.layout.allocate_index(), 0
        argument = self._read_flat(inputs)
        for signal in outputs:
            self._memory.write(signal, [Run(0, source, offset, signal.size)])
            offset += signal.size
        self._instructions.append(HostInstruction(len(self.host_groups), argument, source, offset))
        self.host_groups.append(HostGroup(operators, inputs, outputs))
