"""Temporal-difference rules for a connection from neural activity to [value, *action preferences].

A rule's input is [TD error, is_transition, learning scale, retention, error floor, *choice,
*expectation, *regularizer]. The module `rewards` describes retention and the error floor. The last
three have one element per preference: the sampled action (one-hot if discrete), its mean under the
policy, and a gradient that is added to the preferences. The TD error uses the value that the
previous step computed, which predates the last weight update; each rule subtracts
that update's effect.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from nengo.builder import Builder, Model
from nengo.exceptions import BuildError
from nengo.learning_rules import LearningRuleType
from nengo.params import Default
from numpy.typing import ArrayLike

from nengo_rl.backends.kernel import Arrays, Kernel, SimKernel, create_state, get_step_period
from nengo_rl.backends.kernel_types import FiniteParam, KernelProcess, create_parameter_signals, prepare_rule_signals
from nengo_rl.learning_rules.activity import gate_rates, normalize_rates
from nengo_rl.learning_rules.rewards import REWARD_INPUT_SIZE, REWARD_OUTPUT_SIZE, create_centering_process, keep_reward
from nengo_rl.settings import declare_setting

HEADER_SIZE = 5
MIN_ERROR_SCALE_WEIGHT = 1 / 50
MAX_NORMALIZED_ERROR = 3.0


def split_input(x: Array) -> tuple[Array, ...]:
    return *x[:HEADER_SIZE], *x[HEADER_SIZE:].reshape(3, -1)


def update_thesis_weights(
    x: Array, activity: Array, weights: Array, traces: Array, value_change: Array, critic_rate: Array, actor_rate: Array
) -> Arrays:
    """`w += rate delta a / |a|^2` for the critic and the chosen action; a: previous rates in Hz."""
    error, is_transition, scale, _, _, choice, _, _ = split_input(x)
    error = is_transition * scale * (error - value_change)
    rates = jnp.append(critic_rate, jnp.full(choice.size, actor_rate))
    return {
        "weights": weights + (error * rates)[:, None] * traces,
        "traces": jnp.outer(jnp.append(1, choice) / jnp.maximum(activity @ activity, 1e-9), activity),
        "value_change": error * critic_rate * (traces[0] @ activity),
    }


def update_trace_weights(
    x: Array,
    activity: Array,
    weights: Array,
    previous_activity: Array,
    critic_trace: Array,
    actor_traces: Array,
    value_change: Array,
    error_scale: Array,
    error_count: Array,
    critic_rate: Array,
    actor_rate: Array,
    discount: Array,
    critic_trace_decay: Array,
    actor_trace_decay: Array,
) -> Arrays:
    """Apply the update of the last transition, then add the current activity a to the traces.

    critic:  w += alpha ((delta + dV) z - dV a_previous), dV: the last update's change in value
             z = gamma lambda z + (1 - alpha gamma lambda z.a) a    (van Seijen et al., 2016)
    actor:   theta += beta (clip(delta / max(rms(delta), error floor)) e + regularizer a^T)
             e = gamma lambda e + (choice - expectation) a^T
    """
    stale_error, is_transition, scale, retention, error_floor, choice, expectation, regularizer = split_input(x)
    critic_rate, actor_rate = critic_rate * scale * is_transition, actor_rate * scale * is_transition
    is_learning = scale * is_transition > 0
    value_change, error_count = retention * value_change, retention * error_count
    error = stale_error - value_change

    weight = is_learning * jnp.maximum(1 / (error_count + 1), MIN_ERROR_SCALE_WEIGHT)
    error_scale = jnp.hypot(jnp.sqrt(1 - weight) * error_scale, jnp.sqrt(weight) * error)
    divisor = jnp.maximum(error_scale, error_floor)
    normalized_error = jnp.clip(error / jnp.maximum(divisor, 1e-36), -MAX_NORMALIZED_ERROR, MAX_NORMALIZED_ERROR)

    critic_change = critic_rate * (stale_error * critic_trace - value_change * previous_activity)
    actor_change = (actor_rate * normalized_error) * actor_traces + jnp.outer(actor_rate * regularizer, activity)
    critic_decay = is_transition * discount * critic_trace_decay
    trace_overlap = critic_trace @ activity
    return {
        "weights": retention * weights + jnp.vstack([critic_change, actor_change]),
        "previous_activity": activity,
        "critic_trace": critic_decay * critic_trace + (1 - critic_rate * critic_decay * trace_overlap) * activity,
        "actor_traces": is_transition * discount * actor_trace_decay * actor_traces
        + jnp.outer(choice - expectation, activity),
        "value_change": critic_rate * (stale_error * trace_overlap - value_change * (previous_activity @ activity)),
        "error_scale": error_scale,
        "error_count": error_count + is_learning,
    }


class ActorCriticRule(LearningRuleType):
    """Base class of the rules of `ActorCritic`.

    A subclass defines the static method `kernel(x, activity, weights, **state)`, which runs once
    per environment step and returns a dict with the next "weights" and the next value of each array
    of `make_state`. It also receives the declared parameters that it names. `persistent_state`
    names the arrays of `make_state` that are learned.

    Args:
        preference_count: Number of action preferences.
        critic_rate: Step size of the value; 1 would cancel a TD(0) error in one update.
        actor_rate: Step size of the preferences.
        discount: Discount factor per environment step.
        step_duration: Seconds per environment step, over which spikes are counted.
    """

    modifies = "decoders"
    kernel: ClassVar[Kernel]
    persistent_state: tuple[str, ...] = ()
    needs_discrete_actions = False
    critic_rate = FiniteParam("critic_rate", low=0)
    actor_rate = FiniteParam("actor_rate", low=0)
    discount = FiniteParam("discount", low=0, high=1)
    step_duration = FiniteParam("step_duration", low=0, low_open=True)

    def __init__(
        self, preference_count: int, critic_rate: float, actor_rate: float, discount: float, step_duration: float
    ) -> None:
        super().__init__(Default, size_in=HEADER_SIZE + 3 * preference_count)
        self.preference_count = preference_count
        self.critic_rate, self.actor_rate = critic_rate, actor_rate
        self.discount, self.step_duration = discount, step_duration

    def make_state(self, weight_shape: tuple[int, ...]) -> Mapping[str, ArrayLike]:
        """Return the initial state arrays for weights of shape (1 + preferences, neurons)."""
        return {}

    def create_activity_process(self, neuron_count: int) -> KernelProcess:
        """Return the process of `ActorCritic.activity`, for `[*rates, is_transition, learning scale]`."""
        state = {"presence": np.ones(neuron_count)}
        return KernelProcess(gate_rates, neuron_count + 2, neuron_count, state=state, step_duration=self.step_duration)

    def create_reward_process(self) -> KernelProcess:
        """Return the process that computes the reward's baseline, as the module `rewards` describes it."""
        return KernelProcess(keep_reward, REWARD_INPUT_SIZE, REWARD_OUTPUT_SIZE, step_duration=self.step_duration)


class ThesisActorCritic(ActorCriticRule):
    """The TD(0) rule of the thesis (Bio-Mod), with the values of its Table 3.1 as defaults."""

    kernel = staticmethod(update_thesis_weights)
    probeable = ("activity", "traces")
    needs_discrete_actions = True
    ignored_settings = ("entropy_weight", "bound_weight", "noise_decay_steps")

    def __init__(
        self,
        preference_count: int,
        critic_rate: float = 0.8,
        actor_rate: float = 0.75,
        discount: float = 0.94,
        step_duration: float = 0.05,
    ) -> None:
        super().__init__(preference_count, critic_rate, actor_rate, discount, step_duration)

    def make_state(self, weight_shape: tuple[int, ...]) -> Mapping[str, ArrayLike]:
        return {"traces": np.zeros(weight_shape), "value_change": 0.0}


class TraceActorCritic(ActorCriticRule):
    """True online TD(lambda) critic and policy-gradient actor, on centered, normalized rates.

    Until an episode terminates, a running baseline is subtracted from the reward.
    """

    kernel = staticmethod(update_trace_weights)
    probeable = ("activity", "critic_trace", "actor_traces", "mean_rates", "error_scale")
    persistent_state = ("error_scale", "error_count")
    critic_trace_decay = FiniteParam("critic_trace_decay", low=0, high=1)
    actor_trace_decay = FiniteParam("actor_trace_decay", low=0, high=1)
    centering = FiniteParam("centering", low=0, high=1)

    def __init__(
        self,
        preference_count: int,
        critic_rate: Annotated[
            float,
            declare_setting(
                "Step size of the value; 1 cancels a TD(0) error in one update.", is_learning_rate=True, ge=0
            ),
        ] = 0.35,
        actor_rate: Annotated[
            float, declare_setting("Step size of the action preferences.", is_learning_rate=True, ge=0)
        ] = 0.25,
        discount: Annotated[float, declare_setting("Discount factor per environment step.", ge=0, le=1)] = 0.995,
        critic_trace_decay: Annotated[float, declare_setting("The critic's lambda; 0 gives TD(0).", ge=0, le=1)] = 0.89,
        actor_trace_decay: Annotated[float, declare_setting("The actor's lambda.", ge=0, le=1)] = 0.66,
        centering: Annotated[
            float,
            declare_setting(
                "Fraction of a neuron's mean rate that is subtracted from its rate.", defines_encoding=True, ge=0, le=1
            ),
        ] = 0.42,
        step_duration: float = 0.05,
    ) -> None:
        super().__init__(preference_count, critic_rate, actor_rate, discount, step_duration)
        self.critic_trace_decay, self.actor_trace_decay = critic_trace_decay, actor_trace_decay
        self.centering = centering

    def make_state(self, weight_shape: tuple[int, ...]) -> Mapping[str, ArrayLike]:
        zeros = np.zeros(weight_shape)
        return {
            "previous_activity": zeros[0],
            "critic_trace": zeros[0],
            "actor_traces": zeros[1:],
            "value_change": 0.0,
            "error_scale": 0.0,
            "error_count": 0,
        }

    def create_activity_process(self, neuron_count: int) -> KernelProcess:
        return KernelProcess(
            normalize_rates,
            neuron_count + 2,
            neuron_count,
            constants={"centering": self.centering},
            state={"presence": np.ones(neuron_count), "mean_rates": np.zeros(neuron_count), "update_count": 0},
            persistent_state=("mean_rates", "update_count"),
            step_duration=self.step_duration,
        )

    def create_reward_process(self) -> KernelProcess:
        return create_centering_process(self.step_duration)


@Builder.register(ActorCriticRule)
def build_actor_critic_rule(model: Model, rule_type: ActorCriticRule, rule: Any) -> None:
    kernel, connection = type(rule_type).kernel, rule.connection
    process = getattr(connection.pre_obj, "output", None)
    if not isinstance(process, KernelProcess):
        raise BuildError(
            f"{type(rule_type).__name__} needs the Node ActorCritic.activity as pre, got {connection.pre_obj}; "
            f"use ActorCritic(neurons, action_space, rule={type(rule_type).__name__})"
        )
    weights, rule_input = prepare_rule_signals(model, rule)
    activity, state = model.sig[connection]["in"], create_state(**rule_type.make_state(weights.shape))
    model.sig[rule].update(model.sig[process] | state, activity=activity)
    model.add_op(
        SimKernel(
            kernel,
            reads={"x": rule_input, "activity": activity} | create_parameter_signals(kernel, rule_type, model.dt),
            state=state | {"weights": weights},
            model=model,
            period=get_step_period(rule_type.step_duration, model.dt),
        )
    )
