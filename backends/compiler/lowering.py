"""The table of lowerings, which rewrite Nengo's operators as kernels and copies."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from nengo.builder import Model, Operator, Signal, learning_rules, operator, transforms
from nengo.builder.neurons import SimNeurons
from nengo.builder.probe import SimProbe
from nengo.builder.processes import SimProcess

from nengo_rl.backends.compiler import lower_linear, lower_rules
from nengo_rl.backends.compiler.lower_neurons import lower_neurons
from nengo_rl.backends.compiler.lower_processes import lower_process, lower_time_update
from nengo_rl.backends.kernel import SimKernel, create_signal


def lower_reset(op: operator.Reset, model: Model) -> list[Operator]:
    """A nonzero value becomes a constant, so that it is an argument of the program."""
    return [operator.Copy(create_signal(np.full(op.dst.shape, op.value), "reset"), op.dst) if op.value else op]


# Keyed by exact type: a subclass can change the behavior, so it runs on the host.
LOWERINGS: dict[type, Callable[[Any, Model], Sequence[Operator] | None]] = {
    operator.Copy: lambda op, model: [op],
    operator.Reset: lower_reset,
    operator.TimeUpdate: lower_time_update,
    operator.ElementwiseInc: lower_linear.lower_elementwise_product,
    operator.DotInc: lower_linear.lower_dense_product,
    operator.SparseDotInc: lower_linear.lower_sparse_product,
    operator.BsrDotInc: lower_linear.lower_block_product,
    transforms.ConvInc: lower_linear.lower_convolution,
    transforms.ConvTransposeInc: lower_linear.lower_convolution,
    learning_rules.SimPES: lower_rules.lower_pes,
    learning_rules.SimBCM: lower_rules.lower_bcm,
    learning_rules.SimOja: lower_rules.lower_oja,
    learning_rules.SimVoja: lower_rules.lower_voja,
    learning_rules.SimRLS: lower_rules.lower_rls,
    SimKernel: lambda op, model: [op],
    SimNeurons: lower_neurons,
    SimProbe: lambda op, model: [],
    SimProcess: lower_process,
}


def describe_index(index: Any) -> Hashable:
    return index if index is None or isinstance(index, slice) else (np.asarray(index).tobytes(), np.shape(index))


def describe_operator(op: Operator) -> tuple[Any, ...]:
    """Return all that a plan depends on in `op`, apart from its signals."""
    details: Hashable = None
    if isinstance(op, SimKernel):
        details = op.function, op.increment_names, op.linear_in, tuple(op.arguments), op.error_message is None
    elif isinstance(op, operator.Copy):
        details = describe_index(op.src_slice), describe_index(op.dst_slice)
    return type(op), len(op.sets), len(op.incs), len(op.reads), len(op.updates), details


class LoweredModel:
    """A built model with the lowering of each operator.

    Attributes:
        replacements: Per operator, those that replace it in order, or None if it runs on the host.
        operators: Each operator of the model, followed by its replacements.
        signals: The signals of `operators` and of the probes, in order and with repetitions.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.replacements = {
            op: LOWERINGS[type(op)](op, model) if type(op) in LOWERINGS else None for op in model.operators
        }
        self.operators = [
            member for op, members in self.replacements.items() for member in dict.fromkeys([op, *(members or ())])
        ]
        self.signals: list[Signal] = [signal for op in self.operators for signal in op.all_signals]
        self.signals += [model.sig[probe]["in"] for probe in model.probes]

    def describe_structure(self) -> Hashable:
        """Return a value that is equal for models that can share a plan."""
        indices: dict[Signal, int] = {}
        signals = tuple(
            (
                indices.setdefault(signal.base, len(indices)),
                signal.shape,
                signal.dtype.kind,
                signal.is_view and (signal.base.shape, signal.elemoffset, signal.elemstrides),
            )
            for signal in self.signals
        )
        counts = tuple(None if members is None else len(members) for members in self.replacements.values())
        periods = tuple(probe.sample_every for probe in self.model.probes)
        return signals, tuple(map(describe_operator, self.operators)), counts, periods
