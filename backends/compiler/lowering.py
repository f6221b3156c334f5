"""The table of lowerings, which rewrite Nengo's operators as kernels and copies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nengo.builder import Model, Operator, learning_rules, operator, transforms
from nengo.builder.neurons import SimNeurons
from nengo.builder.probe import SimProbe
from nengo.builder.processes import SimProcess

from nengo_rl.backends.compiler import lower_linear, lower_rules
from nengo_rl.backends.compiler.lower_neurons import lower_neurons
from nengo_rl.backends.compiler.lower_processes import lower_process, lower_time_update
from nengo_rl.backends.kernel import SimKernel

# Keyed by exact type: a subclass can change the behavior, so it runs on the host.
LOWERINGS: dict[type, Callable[[Any, Model], Sequence[Operator] | None]] = {
    operator.Copy: lambda op, model: [op],
    operator.Reset: lambda op, model: [op],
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
}


def lower_operator(op: Operator, model: Model, rng: np.random.RandomState) -> Sequence[Operator] | None:
    """Return the operators that replace `op` in order, or None if it must run on the host."""
    if type(op) is SimProcess:
        return lower_process(op, model, rng)
    return LOWERINGS[type(op)](op, model) if type(op) in LOWERINGS else None
