"""The actor-critic network."""

from collections.abc import Mapping
from typing import Annotated

import gymnasium as gym
import nengo
import numpy as np
from nengo.builder import Model, Signal
from numpy.typing import NDArray

from nengo_rl.actor_critic.base import (
    ActorCriticBase,
    NodeConnection,
    connect_pairs,
    evaluate_node,
    get_persistent_signals,
)
from nengo_rl.actor_critic.policies import create_sampling_process
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.envs.actions import ActionAdapter
from nengo_rl.envs.driver import IS_TRANSITION
from nengo_rl.learning_rules import ActorCriticRule, TraceActorCritic
from nengo_rl.learning_rules.actor_critic import HEADER_SIZE
from nengo_rl.learning_rules.rewards import ERROR_FLOOR, RETENTION
from nengo_rl.settings import declare_setting


class ActorCritic(ActorCriticBase):
    """Value and policy, read from a population through one plastic connection.

    Connect to its inputs and from `action` with `synapse=None`.

    Args:
        neurons: The `Neurons` to read, such as an encoder's.
        action_space: A Discrete, MultiDiscrete, MultiBinary or bounded Box space.
        rule: `TraceActorCritic`, `ThesisActorCritic` or another subclass of `ActorCriticRule`.
        is_deterministic: Take the most probable action instead of sampling.
        learning_scale: Output of the Node `learning_scale`.
        rule_parameters: Keyword arguments of `rule`.

    Attributes:
        feedback: Input for [reward, is_terminal, is_transition], as `GymnasiumNetwork` has it.
        action_mask: Input with one element per preference, nonzero for each action that is allowed.
            An action variable whose elements are all 0 is not restricted. None for a Box space.
        learning_scale: Node that multiplies both learning rates; 0 stops learning.
        action: Output: the index of each discrete action, or continuous actions in [-1, 1].
        policy: Output: action probabilities, or the mean of the Gaussian.
        value: Output: the value of the current state.
        td_error: Output: the temporal-difference error of the last transition.
        rates: Node with each neuron's mean rate over the environment step, in Hz.
        activity: Node with the rates as the rule normalizes them. The state array `presence` of
            its process is 1 for each neuron; 0 removes a neuron from the readout.
        reward_baseline: Node whose element 0 is subtracted from the reward; `value` includes its sum.
        connection: The plastic connection from `activity`; row 0 of its weights is the critic.
    """

    def __init__(
        self,
        neurons: nengo.ensemble.Neurons,
        action_space: gym.Space,
        *,
        rule: type[ActorCriticRule] = TraceActorCritic,
        entropy_weight: Annotated[float, declare_setting("Weight of a discrete policy's entropy bonus.", ge=0)] = 0.015,
        bound_weight: Annotated[
            float, declare_setting("Weight of the penalty on a Gaussian mean outside the bounds.", ge=0)
        ] = 0.1,
        noise_decay_steps: Annotated[
            float, declare_setting("Learning steps after which a Gaussian's variance, or its limit, has halved.", ge=1)
        ] = 10_000.0,
        is_deterministic: bool = False,
        learning_scale: float = 1.0,
        seed: int | None = None,
        label: str = "Actor-critic",
        **rule_parameters: float,
    ) -> None:
        actions = ActionAdapter(action_space)
        preference_count = actions.preference_count
        weight_shape = (1 + preference_count, neurons.size_out)
        check_limit("The number of plastic weights", weight_shape[0] * weight_shape[1], MAX_MATRIX_SIZE)
        if rule.needs_discrete_actions and not actions.counts:
            raise ValueError(f"{rule.__name__} needs discrete actions, got {action_space}; use the default rule")
        self.rule_type: ActorCriticRule = rule(preference_count, **rule_parameters)
        discount, step_duration = self.rule_type.discount, self.rule_type.step_duration
        reward_process = self.rule_type.create_reward_process()
        super().__init__(neurons, action_space, reward_process, discount, step_duration, learning_scale, seed, label)
        process = create_sampling_process(
            actions, entropy_weight, bound_weight, noise_decay_steps, is_deterministic, self.seed, step_duration
        )
        with self:
            self.activity = nengo.Node(self.rule_type.create_activity_process(neurons.size_out), label="activity")
            sampler = self.add_sampler(process)
            self.connection = NodeConnection(
                self.activity,
                self.readout,
                transform=np.zeros(weight_shape),
                learning_rule_type=self.rule_type,
                synapse=None,
            )
            rule_input = self.connection.learning_rule
            connect_pairs(
                [
                    (self.rates, self.activity[:-2]),
                    (self.feedback[IS_TRANSITION], self.activity[-2]),
                    (self.learning_scale, self.activity[-1]),
                    (self.td_error, rule_input[0]),
                    (self.feedback[IS_TRANSITION], rule_input[1]),
                    (self.learning_scale, rule_input[2]),
                    (self.reward_baseline[RETENTION], rule_input[3]),
                    (self.reward_baseline[ERROR_FLOOR], rule_input[4]),
                    (sampler[actions.size :], rule_input[HEADER_SIZE:]),
                ]
            )

    def set_presence(self, neurons: nengo.ensemble.Neurons, presence: NDArray) -> None:
        """Before the build, remove from the readout those of `neurons` whose `presence` is 0, if it reads them."""
        if any(connection.pre_obj == neurons for connection in self.connections):
            self.activity.output.state["presence"] = presence

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        rule_signals = model.sig[self.connection.learning_rule]
        state = {name: rule_signals[name] for name in self.rule_type.persistent_state}
        state |= get_persistent_signals(model, self.activity) | super().get_state_signals(model)
        return state | {"weights": model.sig[self.connection]["weights"]}

    def compute_readout(self, rates: NDArray, state: Mapping[str, NDArray]) -> NDArray:
        return evaluate_node(self.activity, rates, state) @ state["weights"].T
