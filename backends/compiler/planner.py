"""Planning of a Program from the operators of a built model."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import nengo
import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.operator import Copy, Reset, TimeUpdate
from nengo.exceptions import BuildError

from nengo_rl.backends.compiler.host_groups import HostGroup
from nengo_rl.backends.compiler.layout import Layout, get_dtype
from nengo_rl.backends.compiler.lowering import LoweredModel
from nengo_rl.backends.compiler.memory import Span, SymbolicMemory, get_element_offsets, split_segments
from nengo_rl.backends.compiler.plan import Plan
from nengo_rl.backends.compiler.program import (
    STEP_DTYPE,
    STEP_INDEX,
    HostInstruction,
    KernelInstruction,
    ProbeWrite,
    Program,
    Read,
)
from nengo_rl.backends.compiler.schedule import HOST_KEY, schedule_groups
from nengo_rl.backends.compiler.tables import SimTable
from nengo_rl.backends.kernel import SimKernel

MAX_CHUNK_STEPS = 2048
MAX_CHUNK_ELEMENTS = 2**18  # Bounds the probe buffers and input tables of one chunk.


def get_written_signals(op: Operator) -> list[Signal]:
    return op.sets + op.incs + op.updates


def get_merge_key(op: Operator, replacements: Sequence[Operator] | None, is_merging: bool) -> Hashable:
    """Return a key that is equal for operators that can run as one instruction."""
    if replacements is None:
        return HOST_KEY
    kernels = [member for member in replacements if isinstance(member, SimKernel)]
    if not kernels or isinstance(op, TimeUpdate):
        return None
    if not is_merging:
        return kernels[0]
    return type(op) is SimKernel, *(
        (
            k.function,
            k.increment_names,
            *((name, s.shape, s.dtype.kind, name == "a" and s.readonly) for name, s in k.arguments.items()),
        )
        for k in kernels
    )


def resolve_instruction(instruction: KernelInstruction | HostInstruction, layout: Layout) -> Any:
    if isinstance(instruction, HostInstruction):
        return instruction._replace(argument=layout.resolve_read(instruction.argument))
    arguments = ((name, layout.resolve_read(read, instruction.is_stock)) for name, read in instruction.arguments)
    return instruction._replace(arguments=tuple(arguments))


class Planner:
    """Executes one time step symbolically. Until `create_plan`, the reads have signals as sources.

    Args:
        dtype: The precision of stock operators, of host calls and of probes.
        kernel_dtype: The precision of the model's own SimKernels.
    """

    def __init__(
        self,
        lowered: LoweredModel,
        successors: Mapping[Operator, Sequence[Operator]],
        dtype: str,
        kernel_dtype: str,
        is_merging: bool,
    ) -> None:
        self._lowered, self._model, self._memory = lowered, lowered.model, SymbolicMemory()
        self._dtype, self._kernel_dtype = dtype, kernel_dtype
        self._host_groups: list[HostGroup] = []
        self._tables: dict[SimTable, int] = {}
        self._instructions: list[KernelInstruction | HostInstruction] = []
        self._result_shapes: dict[int, tuple[int, ...]] = {STEP_INDEX: ()}
        self._stock_results: set[int] = set()
        self._users: dict[Signal, set[Operator]] = defaultdict(set)
        self._writers: dict[Signal, set[Operator]] = defaultdict(set)
        replacements = lowered.replacements
        for op, members in replacements.items():
            for member in [op, *(members or ())]:
                for signal in member.all_signals:
                    self._users[signal.base].add(op)
                for signal in get_written_signals(member):
                    self._writers[signal.base].add(op)
        self._writers = dict(self._writers)
        self._memory.write(self._model.step, [Span(0, STEP_INDEX, 0, 1)])
        merge_keys = {op: get_merge_key(op, members, is_merging) for op, members in replacements.items()}
        for group in schedule_groups(self._model.operators, successors, merge_keys):
            if merge_keys[group[0]] == HOST_KEY:
                self._add_host_group(group)
            elif merge_keys[group[0]] is None:
                for op in group:
                    for member in replacements[op] or ():
                        self._add_group([member], dtype)
            else:
                for aligned in zip(*(replacements[op] or () for op in group), strict=True):
                    self._add_group(aligned, kernel_dtype if type(group[0]) is SimKernel else dtype)

    def create_plan(self) -> Plan:
        model, memory = self._model, self._memory
        probe_groups: dict[float, list[nengo.Probe]] = defaultdict(list)
        for probe in model.probes:
            probe_groups[1 if probe.sample_every is None else max(probe.sample_every / model.dt, 1)].append(probe)
        values = [self._read_flat([model.sig[probe]["in"] for probe in probes]) for probes in probe_groups.values()]
        step_elements = sum(value.shape[0] / period for period, value in zip(probe_groups, values, strict=True))
        step_elements += sum(table.output.size for table in self._tables)
        chunk_size = max(1, min(MAX_CHUNK_STEPS, int(MAX_CHUNK_ELEMENTS / max(step_elements, 1))))
        kernels = [op for op in model.operators if type(op) is SimKernel]
        stop_flags = self._read_flat([op.results["stop_flag"] for op in kernels if "stop_flag" in op.results])
        layout = self._create_layout([*values, *(read for item in self._instructions for read in item.reads)])
        instructions = tuple(resolve_instruction(instruction, layout) for instruction in self._instructions)
        probes = tuple(
            ProbeWrite(layout.resolve_read(value), math.ceil(chunk_size / period) + (period > 1), period > 1)
            for period, value in zip(probe_groups, values, strict=True)
        )
        stop_flags = layout.resolve_read(stop_flags)
        # Reading the next state can append further banks, which this loop then visits.
        next_state = tuple(
            layout.resolve_read(Read(shape, dtype, tuple(memory.read_concatenated(span.source for span in spans))))
            for (shape, dtype, spans), _ in layout.state
        )
        state, state_indices = [bank for bank, _ in layout.state], tuple(index for _, index in layout.state)
        inputs = tuple(index for _, index in layout.constants.values()), state_indices, tuple(self._tables.values())
        stored_bases = {span.source for bank in state for span in bank.spans} | {model.step, model.time}
        return Plan(
            self._lowered,
            Program(self._dtype, *inputs, instructions, next_state, probes, stop_flags),
            chunk_size,
            [bank for bank, _ in layout.constants.values()],
            state,
            self._host_groups,
            list(self._tables),
            dict(probe_groups),
            self._find_stock_bases(),
            frozenset(base for base in self._writers if base not in stored_bases and not self._is_on_host(base)),
            memory,
        )

    def _is_on_host(self, base: Signal) -> bool:
        return all(self._lowered.replacements[op] is None for op in self._writers[base])

    def _find_stock_bases(self) -> frozenset[Signal]:
        """Return the base signals that depend directly on a stock operator's kernel or state."""
        sources = {base: {span.source for span in self._memory.read(base)} for base in self._writers}
        computed = {base for base in sources if not self._stock_results.isdisjoint(sources[base])}
        return frozenset(base for base in sources if base in computed or not computed.isdisjoint(sources[base]))

    def _create_layout(self, reads: Sequence[Read]) -> Layout:
        dtypes = {
            base: get_dtype(base, self._kernel_dtype if all(type(op) is SimKernel for op in writers) else self._dtype)
            for base, writers in self._writers.items()
        }
        layout = Layout(dtypes, self._memory, self._result_shapes)
        bases = [span.source for read in reads for span in read.spans if span.source in dtypes]
        operators = self._lowered.replacements.values()
        bases += [signal.base for members in operators for op in members or () for signal in op.updates]
        layout.allocate_results(bases)
        return layout

    def _allocate_result(self, shape: tuple[int, ...]) -> int:
        self._result_shapes[len(self._result_shapes)] = shape
        return len(self._result_shapes) - 1

    def _read_flat(self, signals: Sequence[Signal]) -> Read:
        shape = (sum(signal.size for signal in signals),)
        return Read(shape, self._dtype, tuple(self._memory.read_concatenated(signals)))

    def _add_group(self, group: Sequence[Any], dtype: str) -> None:
        if isinstance(group[0], SimKernel):
            self._add_kernels(group, dtype)
            return
        for op in group:
            if isinstance(op, Reset):
                self._memory.write(op.dst, [])
            elif isinstance(op, Copy):
                self._add_copy(op)
            else:
                self._tables[op] = self._allocate_result((op.output.size,))
                self._memory.write(op.output, [Span(0, self._tables[op], 0, op.output.size)])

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
        spans = self._memory.read(op.src, source_segments)
        self._memory.write(op.dst, spans, is_increment=op.inc, segments=target_segments)

    def _get_input_location(self, op: SimKernel) -> tuple[int, int]:
        """Return a sort key that makes a merged group read its computed inputs contiguously."""
        spans = (span for signal in op.arguments.values() for span in self._memory.read(signal))
        return next((span[1:3] for span in spans if isinstance(span.source, int) and span.source != STEP_INDEX), (0, 0))

    def _add_kernels(self, group: Sequence[SimKernel], dtype: str) -> None:
        memory = self._memory
        group = [op for op in group if op.linear_in is None or memory.read(op.arguments[op.linear_in])]
        if not group:
            return
        group.sort(key=self._get_input_location)
        first, arguments = group[0], []
        group_shape = (len(group),) if len(group) > 1 else ()
        member_arguments, member_results = [op.arguments for op in group], [op.results for op in group]
        for name, signal in first.arguments.items():
            spans = tuple(memory.read_concatenated(signals[name] for signals in member_arguments))
            read_dtype = STEP_DTYPE if signal is self._model.step else get_dtype(signal, dtype)
            arguments.append((name, Read(group_shape + signal.shape, read_dtype, spans)))
        results = tuple((name, self._allocate_result(group_shape + s.shape)) for name, s in first.results.items())
        is_stock = self._lowered.replacements.get(first) is None
        self._instructions.append(
            KernelInstruction(first.function, dtype, is_stock, len(group) > 1, tuple(arguments), results)
        )
        if is_stock:
            self._stock_results.update(source for _, source in results)
        for name, source in results:
            for index, signals in enumerate(member_results):
                span = Span(0, source, index * signals[name].size, signals[name].size)
                memory.write(signals[name], [span], is_increment=name in first.increment_names)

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
                if signal.base in self._writers and signal not in (model.step, model.time)
            ]
            outputs += [
                signal
                for signal in get_written_signals(op)
                if self._users[signal.base] != {op} or signal.base in probed_bases or signal in op.incs
            ]
        group = HostGroup(operators, list(dict.fromkeys(inputs)), list(dict.fromkeys(outputs)))
        argument, size = self._read_flat(group.inputs), sum(signal.size for signal in group.outputs)
        source, offset = self._allocate_result((size,)), 0
        for signal in group.outputs:
            self._memory.write(signal, [Span(0, source, offset, signal.size)])
            offset += signal.size
        index = len(self._host_groups)
        self._instructions.append(HostInstruction(index, not group.is_python_step, argument, source, size))
        self._host_groups.append(group)
