"""Reverse replay of place-cell activity onto prefrontal classifiers (equation 4 of the STQN paper)."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from nengo.builder import Builder, Model
from nengo.learning_rules import LearningRuleType
from nengo.params import BoolParam, IntParam

from nengo_rl.backends.kernel import Arrays, SimKernel, create_state, get_step_period
from nengo_rl.backends.kernel_types import FiniteParam, create_parameter_signals, prepare_rule_signals
from nengo_rl.backends.sparse import gather_rows, get_batch_maximum, get_sparse_outputs, order_after, scatter_rows
from nengo_rl.settings import declare_setting

HEADER_SIZE = 3
MIN_WEIGHT = 1e-4  # A weight of zero could never change under the multiplicative rule.


class ReplayRule(LearningRuleType):
    """Stores each frame's input, and replays the trial in reverse when its outcome is known.

    The connection needs a `SparseInputDense` transform. The rule's input is `[is_trial_start,
    is_trial_end, learning scale, *F]`, where F is the correct output of each classifier and is
    read when the trial ends. The next trial starts on the following frame.

    Args:
        classifier_count: Number of postsynaptic classifiers.
        step_duration: Seconds per frame; None for one per time step.
        has_inhibition: The classifiers' offset is the sum of f*, in place of the mid-range of Q.
    """

    modifies = "decoders"
    probeable = ("stored_indices", "stored_values", "trial_length", "frame_count")
    persistent_state = ("frame_count",)
    learning_rate = FiniteParam("learning_rate", low=0)
    anneal_frames = FiniteParam("anneal_frames", low=0, low_open=True)
    inverse_temperature = FiniteParam("inverse_temperature", low=0, low_open=True)
    replay_length = IntParam("replay_length", low=1, readonly=True)
    replay_decay = FiniteParam("replay_decay", low=0, high=1)
    step_duration = FiniteParam("step_duration", low=0, low_open=True, optional=True)
    has_inhibition = BoolParam("has_inhibition", readonly=True)

    def __init__(
        self,
        classifier_count: int,
        learning_rate: Annotated[
            float,
            declare_setting("alpha: initial learning rate of replay.", name="replay_rate", is_learning_rate=True, ge=0),
        ] = 3.0,
        anneal_frames: Annotated[float, declare_setting("Frames after which alpha has halved.", gt=0)] = 1e5,
        inverse_temperature: Annotated[
            float, declare_setting("beta of the classifiers' sigmoid.", defines_encoding=True, gt=0)
        ] = 128.0,
        replay_length: Annotated[int, declare_setting("L: maximum frames per replay.", ge=1, le=10_000)] = 60,
        replay_decay: Annotated[
            float, declare_setting("lambda: share of the feedback that is passed to the preceding frame.", ge=0, le=1)
        ] = 0.95,
        step_duration: float | None = None,
        has_inhibition: bool = False,
    ) -> None:
        super().__init__(learning_rate, size_in=HEADER_SIZE + classifier_count)
        self.anneal_frames, self.inverse_temperature = anneal_frames, inverse_temperature
        self.replay_length, self.replay_decay, self.step_duration = replay_length, replay_decay, step_duration
        self.has_inhibition = has_inhibition


def compute_logits(q_values: Array, inverse_temperature: Array) -> Array:
    """logit = beta (Q - (min Q + max Q) / 2), so that r = sigmoid(logit) is equation 3."""
    return inverse_temperature * (q_values - (q_values.min() + q_values.max()) / 2)


def replay_trial(
    x: Array,
    output: Array,
    indices: Array,
    values: Array,
    weights: Array,
    stored_indices: Array,
    stored_values: Array,
    trial_length: Array,
    frame_count: Array,
    learning_rate: Array,
    anneal_frames: Array,
    inverse_temperature: Array,
    replay_decay: Array,
    is_offset_summed: bool,
) -> Arrays:
    """Store f*; at the end of a trial, apply for each stored frame, newest first:

    W += W * outer(f*, alpha H(r) (F - r) / (1 + Q)), with H the binary entropy in bits
    F = lambda F + (1 - lambda) r
    """
    is_trial_start, is_trial_end, scale = x[:HEADER_SIZE]
    capacity = len(stored_indices)
    newest = jnp.where(is_trial_start > 0, 0, trial_length)
    stored_indices = jax.lax.dynamic_update_index_in_dim(stored_indices, indices, newest % capacity, 0)
    stored_values = jax.lax.dynamic_update_index_in_dim(stored_values, values, newest % capacity, 0)
    frame_count += scale > 0
    rate = scale * learning_rate / (1 + frame_count / anneal_frames)

    def replay_frame(age: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        weights, feedback = carry
        indices, values = (buffer[(newest - age) % capacity] for buffer in (stored_indices, stored_values))
        rows = jax.lax.optimization_barrier(gather_rows(weights, indices))
        q_values = values @ rows
        if is_offset_summed:
            logits = inverse_temperature * (q_values - values.sum())
        else:
            logits = compute_logits(q_values, inverse_temperature)
        rates = jax.nn.sigmoid(logits)
        entropy = (jax.nn.softplus(-jnp.abs(logits)) + jnp.abs(logits) * jax.nn.sigmoid(-jnp.abs(logits))) / np.log(2)
        gain = jax.lax.optimization_barrier((age < replay_count) * rate * entropy * (feedback - rates) / (1 + q_values))
        rows = jnp.maximum(rows + rows * jnp.outer(values, gain), MIN_WEIGHT)
        return scatter_rows(weights, indices, rows), replay_decay * feedback + (1 - replay_decay) * rates

    replay_count = jnp.where((is_trial_end > 0) & (scale > 0), jnp.minimum(newest + 1, capacity), 0)
    weights, _ = jax.lax.fori_loop(
        0, get_batch_maximum(order_after(replay_count, output)), replay_frame, (weights, x[HEADER_SIZE:])
    )
    return {
        "weights": weights,
        "stored_indices": stored_indices,
        "stored_values": stored_values,
        "trial_length": jnp.where(is_trial_end > 0, 0, newest + 1),
        "frame_count": frame_count,
    }


@Builder.register(ReplayRule)
def build_replay_rule(model: Model, rule_type: ReplayRule, rule: Any) -> None:
    reads = get_sparse_outputs(model, rule.connection)
    weights, reads["x"] = prepare_rule_signals(model, rule)
    shape = (rule_type.replay_length, reads["indices"].size)
    state = create_state(
        stored_indices=np.zeros(shape, int), stored_values=np.zeros(shape), trial_length=0, frame_count=0
    )
    model.sig[rule].update(state)
    model.add_op(
        SimKernel(
            replay_trial,
            reads=reads | create_parameter_signals(replay_trial, rule_type, model.dt),
            state=state | {"weights": weights},
            options={"is_offset_summed": rule_type.has_inhibition},
            model=model,
            period=get_step_period(rule_type.step_duration, model.dt),
        )
    )
