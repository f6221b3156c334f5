"""Temporal-difference learning of a successor representation."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from nengo.builder import Builder, Model
from nengo.learning_rules import LearningRuleType
from nengo.params import IntParam

from nengo_rl.backends.kernel import Arrays, SimKernel, get_step_period
from nengo_rl.backends.kernel_types import FiniteParam, create_parameter_signals, prepare_rule_signals
from nengo_rl.backends.sparse import find_nonzero, gather_rows, get_sparse_outputs, order_after, scatter_rows


class SuccessorRule(LearningRuleType):
    """Learns M[cell, successor] on a connection with a square `SparseInputDense` transform.

    The rule's input is `[*previous set, *current set, learning scale]`, with each set of cells
    given by its indicator vector.

    Args:
        cell_count: Number of cells.
        learning_rate: eta, per transition.
        discount: gamma, per transition.
        max_set_size: Number of cells in a set above which the simulator raises.
        step_duration: Seconds per transition; None for one per time step.
    """

    modifies = "decoders"
    learning_rate = FiniteParam("learning_rate", low=0, high=1)
    discount = FiniteParam("discount", low=0, high=1, high_open=True)
    max_set_size = IntParam("max_set_size", low=1, readonly=True)
    step_duration = FiniteParam("step_duration", low=0, low_open=True, optional=True)

    def __init__(
        self,
        cell_count: int,
        learning_rate: float,
        discount: float,
        max_set_size: int,
        step_duration: float | None = None,
    ) -> None:
        super().__init__(learning_rate, size_in=2 * cell_count + 1)
        self.discount, self.max_set_size, self.step_duration = discount, max_set_size, step_duration


def update_successors(
    previous: Array,
    current: Array,
    scale: Array,
    output: Array,
    weights: Array,
    error_flag: Array,
    learning_rate: Array,
    discount: Array,
    slot_count: int,
) -> Arrays:
    """M[i] += eta (e_i + gamma mean(M[j] for j in current) - M[i]), for each i in previous."""
    sources, source_count = find_nonzero(previous, slot_count)
    targets, target_count = find_nonzero(current, slot_count)
    bootstrap = ((targets < len(weights)) * discount / jnp.maximum(target_count, 1)) @ gather_rows(weights, targets)
    rate = jnp.where(target_count > 0, learning_rate * scale[0], 0)
    rows = gather_rows(weights, sources)
    rows += rate * (jax.nn.one_hot(sources, len(weights)) + bootstrap - rows)
    return {
        "weights": scatter_rows(weights, order_after(sources, output), jax.lax.optimization_barrier(rows)),
        "error_flag": error_flag | (jnp.maximum(source_count, target_count) > slot_count),
    }


@Builder.register(SuccessorRule)
def build_successor_rule(model: Model, rule_type: SuccessorRule, rule: Any) -> None:
    output = get_sparse_outputs(model, rule.connection)["output"]
    weights, x = prepare_rule_signals(model, rule)
    reads = {"previous": x[: output.size], "current": x[output.size : -1], "scale": x[x.size - 1], "output": output}
    model.add_op(
        SimKernel(
            update_successors,
            reads=reads | create_parameter_signals(update_successors, rule_type, model.dt),
            state={"weights": weights},
            options={"slot_count": rule_type.max_set_size},
            model=model,
            period=get_step_period(rule_type.step_duration, model.dt),
            error_message=f"A set of the successor rule had more than max_set_size={rule_type.max_set_size} cells",
        )
    )
