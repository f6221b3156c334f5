"""A Program with the objects of a model that its arrays stand for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import nengo
from nengo.builder import Signal

from nengo_rl.backends.compiler.host_groups import HostGroup
from nengo_rl.backends.compiler.layout import Bank
from nengo_rl.backends.compiler.lowering import LoweredModel
from nengo_rl.backends.compiler.memory import Span, SymbolicMemory
from nengo_rl.backends.compiler.program import Program
from nengo_rl.backends.compiler.tables import SimTable


@dataclass(frozen=True)
class Plan:
    """The result of planning `lowered`.

    Attributes:
        chunk_size: Maximum number of time steps in one call of the compiled loop.
        probe_groups: Probes by sampling period, in time steps.
        stock_bases: The base signals that Nengo's own operators compute, in which NaN is an error.
        transient_bases: The base signals that are computed within a time step, and not stored.
        memory: The contents of the signals at the end of a time step, for the model that was planned.
        planned: That model's plan, if this one was transferred from it.
    """

    lowered: LoweredModel
    program: Program
    chunk_size: int
    constants: Sequence[Bank]
    state: Sequence[Bank]
    host_groups: Sequence[HostGroup]
    tables: Sequence[SimTable]
    probe_groups: Mapping[float, Sequence[nengo.Probe]]
    stock_bases: frozenset[Signal]
    transient_bases: frozenset[Signal]
    memory: SymbolicMemory
    planned: Plan | None = None

    @cached_property
    def structure(self) -> Hashable:
        return self.lowered.describe_structure()

    def map_objects(self, lowered: LoweredModel) -> dict[Any, Any]:
        """Return the counterpart in `lowered` of each signal, operator and probe of this plan's model."""
        own = self.lowered
        objects = dict(zip(own.signals, lowered.signals, strict=True))
        objects |= {signal.base: other.base for signal, other in objects.items()}
        objects.update(zip(own.operators, lowered.operators, strict=True))
        objects.update(zip(own.model.probes, lowered.model.probes, strict=True))
        return objects

    def transfer(self, lowered: LoweredModel) -> Self:
        """Return the plan of `lowered`, which has the structure of this plan's model."""
        objects = self.map_objects(lowered)

        def transfer_bank(bank: Bank) -> Bank:
            spans = tuple(Span(start, objects[base], offset, length) for start, base, offset, length in bank.spans)
            return Bank(bank.shape, bank.dtype, spans)

        def transfer_objects(originals: Any) -> list[Any]:
            return [objects[original] for original in originals]

        return replace(
            self,
            lowered=lowered,
            constants=list(map(transfer_bank, self.constants)),
            state=list(map(transfer_bank, self.state)),
            host_groups=[HostGroup(*map(transfer_objects, group)) for group in self.host_groups],
            tables=transfer_objects(self.tables),
            probe_groups={period: transfer_objects(probes) for period, probes in self.probe_groups.items()},
            stock_bases=frozenset(transfer_objects(self.stock_bases)),
            transient_bases=frozenset(transfer_objects(self.transient_bases)),
            planned=self,
        )

    def get_final_spans(self, base: Signal) -> list[Span]:
        """Return the contents of `base` at the end of a time step."""
        if self.planned is None:
            return self.memory.read(base)
        objects = self.planned.map_objects(self.lowered)
        spans = self.memory.read(next(original for original, other in objects.items() if other is base))
        return [span._replace(source=objects.get(span.source, span.source)) for span in spans]
