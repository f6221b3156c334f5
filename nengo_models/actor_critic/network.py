"""The actor-critic network."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import gymnasium as gym
import jax
import nengo
import numpy as np
from jax import Array
from nengo.builder import Model, Signal
from nengo.learning_rules import LearningRuleTypeParam
from numpy.typing import NDArray

from nengo_rl.actor_critic.policies import sample_categorical, sample_gaussian
from nengo_rl.backends.kernel import Arrays, get_parameter_names
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.backends.seeds import resolve_seed
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.backends.windows import WindowMean
from nengo_rl.envs.actions import ActionAdapter
from nengo_rl.envs.driver import FEEDBACK_SIZE, IS_TRANSITION
from nengo_rl.learning_rules import ActorCriticRule, TraceActorCritic
from nengo_rl.learning_rules.actor_critic import HEADER_SIZE
from nengo_rl.learning_rules.rewards import BASELINE, ERROR_FLOOR, RETENTION
from nengo_rl.settings import declare_setting


class NodeConnection(nengo.Connection):
    """A Connection that accepts a learning rule although its `pre` is a Node."""

    learning_rule_type = LearningRuleTypeParam("learning_rule_type", default=None, optional=True)


def compute_td_error(x: Array, previous_value: Array, discount: Array) -> Arrays:
    """delta = r - baseline + discount V(s') - V(s), with V(s') = 0 after termination; 0 at a first step.

    V is the critic's output, or 0 on a step that clears the weights.
    """
    reward, is_terminal, is_transition, value, baseline, retention = x
    value, previous_value = retention * value, retention * previous_value
    error = reward - baseline + discount * (1 - is_terminal) * value - previous_value
    return {"output": is_transition * error, "previous_value": value}


class ActorCritic(SteppedNetwork):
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
            float, declare_setting("Learning steps after which a Gaussian policy's variance has halved.", ge=1)
        ] = 10_000.0,
        is_deterministic: bool = False,
        learning_scale: float = 1.0,
        seed: int | None = None,
        label: str = "Actor-critic",
        **rule_parameters: float,
    ) -> None:
        actions = ActionAdapter(action_space)
        preference_count = sum(actions.counts) or actions.size
        weight_shape = (1 + preference_count, neurons.size_out)
        check_limit("The number of plastic weights", weight_shape[0] * weight_shape[1], MAX_MATRIX_SIZE)
        if rule.needs_discrete_actions and not actions.counts:
            raise ValueError(f"{rule.__name__} needs discrete actions, got {action_space}; use the default rule")
        self.rule_type: ActorCriticRule = rule(preference_count, **rule_parameters)
        super().__init__(label, resolve_seed(seed))
        self.step_duration = step_duration = self.rule_type.step_duration
        create_sampler = partial(
            KernelProcess, size_out=actions.size + 3 * preference_count, seed=self.seed, step_duration=step_duration
        )
        constants = {"exploration": float(not is_deterministic)}
        if actions.counts:
            constants |= {"regularization": float(entropy_weight)}
            self._sampler_process = create_sampler(
                sample_categorical, 2 * preference_count, constants=constants, options={"action_counts": actions.counts}
            )
        else:
            check_limit("noise_decay_steps", noise_decay_steps, 1e30)
            constants |= {"regularization": float(bound_weight), "decay_steps": float(noise_decay_steps)}
            self._sampler_process = create_sampler(
                sample_gaussian,
                preference_count + 2,
                constants=constants,
                state={"learning_steps": 0},
                persistent_state=("learning_steps",),
            )
        error_process = KernelProcess(
            compute_td_error,
            FEEDBACK_SIZE + 3,
            1,
            constants={"discount": self.rule_type.discount},
            state={"previous_value": 0.0},
            step_duration=step_duration,
        )
        # The value of a baseline of 1 on every step. Without discounting, `value` omits it.
        self._horizon = 1 / (1 - self.rule_type.discount) if self.rule_type.discount < 1 else 0.0
        with self:
            self.feedback = nengo.Node(size_in=FEEDBACK_SIZE, label="feedback")
            self.learning_scale = nengo.Node(learning_scale, label="learning scale")
            self.action = nengo.Node(size_in=actions.size, label="action")
            self.policy = nengo.Node(size_in=preference_count, label="policy")
            self.value = nengo.Node(size_in=1, label="value")
            self.td_error = nengo.Node(error_process, label="TD error")
            self.rates = nengo.Node(WindowMean(neurons.size_out, step_duration), label="rates")
            self.activity = nengo.Node(self.rule_type.create_activity_process(neurons.size_out), label="activity")
            self.reward_baseline = baseline = nengo.Node(
                self.rule_type.create_reward_process(), label="reward baseline"
            )
            readout = nengo.Node(size_in=weight_shape[0], label="readout")
            sampler = nengo.Node(self._sampler_process, label="action sampling")
            self.connection = NodeConnection(
                self.activity,
                readout,
                transform=np.zeros(weight_shape),
                learning_rule_type=self.rule_type,
                synapse=None,
            )
            rule_input = self.connection.learning_rule
            self._policy_slice = slice(actions.size + preference_count, actions.size + 2 * preference_count)
            pairs: list[tuple[Any, Any]] = [
                (neurons, self.rates),
                (self.rates, self.activity[:-2]),
                (self.feedback[IS_TRANSITION], self.activity[-2]),
                (self.learning_scale, self.activity[-1]),
                (readout[0], self.value),
                (readout[1:], sampler[:preference_count]),
                (self.feedback, self.td_error[:FEEDBACK_SIZE]),
                (readout[0], self.td_error[FEEDBACK_SIZE]),
                (self.feedback, baseline[:FEEDBACK_SIZE]),
                (self.learning_scale, baseline[-2]),
                (readout[0], baseline[-1]),
                (baseline[BASELINE], self.td_error[-2]),
                (baseline[RETENTION], self.td_error[-1]),
                (sampler[: actions.size], self.action),
                (sampler[self._policy_slice], self.policy),
                (self.td_error, rule_input[0]),
                (self.feedback[IS_TRANSITION], rule_input[1]),
                (self.learning_scale, rule_input[2]),
                (baseline[RETENTION], rule_input[3]),
                (baseline[ERROR_FLOOR], rule_input[4]),
                (sampler[actions.size :], rule_input[HEADER_SIZE:]),
            ]
            self.action_mask = nengo.Node(size_in=preference_count, label="action mask") if actions.counts else None
            if actions.counts:
                pairs += [(self.action_mask, sampler[preference_count:])]
            else:
                pairs += [(self.feedback[IS_TRANSITION], sampler[-2]), (self.learning_scale, sampler[-1])]
            for pre, post in pairs:
                nengo.Connection(pre, post, synapse=None)
            nengo.Connection(baseline[BASELINE], self.value, transform=self._horizon, synapse=None)

    def connect_ports(self, ports: Any) -> None:
        """Connect `feedback`, `action_mask` and `action` to those of a `Controller` or a `GymnasiumNetwork`."""
        nengo.Connection(ports.feedback, self.feedback, synapse=None)
        nengo.Connection(self.action, ports.action, synapse=None)
        if self.action_mask is not None:
            nengo.Connection(ports.action_mask, self.action_mask, synapse=None)

    def set_presence(self, neurons: nengo.ensemble.Neurons, presence: NDArray) -> None:
        """Before the build, remove from the readout those of `neurons` whose `presence` is 0, if it reads them."""
        if any(connection.pre_obj == neurons for connection in self.connections):
            self.activity.output.state["presence"] = presence

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        """Return the signals that a checkpoint stores, by name."""
        rule_signals = model.sig[self.connection.learning_rule]
        state = {name: rule_signals[name] for name in self.rule_type.persistent_state}
        for process in (self.activity.output, self.reward_baseline.output, self._sampler_process):
            state |= {name: model.sig[process][name] for name in process.persistent_state}
        return state | {"weights": model.sig[self.connection]["weights"]}

    def compute_outputs(self, rates: NDArray, state: Mapping[str, NDArray]) -> tuple[NDArray, NDArray]:
        """Return `value` and `policy` for each row of firing rates in Hz, without an action mask.

        Args:
            state: The learned arrays, by the names of `get_state_signals`.
        """

        supplied = {"key": jax.random.key(0), "is_training": 0, "is_deterministic": 1}

        def evaluate_process(process: KernelProcess, rows: NDArray) -> NDArray:
            inputs = np.pad(rows, [(0, 0), (0, process.default_size_in - rows.shape[1])])
            arguments = {name: supplied[name] for name in supplied.keys() & get_parameter_names(process.kernel)}
            return process.evaluate(inputs, **{name: state[name] for name in process.persistent_state}, **arguments)

        readout = evaluate_process(self.activity.output, rates) @ state["weights"].T
        baseline = evaluate_process(self.reward_baseline.output, np.zeros((1, 0)))[0, BASELINE]
        policy = evaluate_process(self._sampler_process, readout[:, 1:])[:, self._policy_slice]
        return readout[:, 0] + self._horizon * baseline, policy
