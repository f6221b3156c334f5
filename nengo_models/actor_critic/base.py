"""What the actor-critic networks share: their ports, the TD error and the reward's baseline."""

from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym
import jax
import nengo
import numpy as np
from jax import Array
from nengo.builder import Model, Signal
from nengo.learning_rules import LearningRuleTypeParam
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays, get_parameter_names
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.seeds import resolve_seed
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.backends.windows import WindowMean
from nengo_rl.envs.actions import ActionAdapter
from nengo_rl.envs.driver import FEEDBACK_SIZE, IS_TRANSITION
from nengo_rl.learning_rules.rewards import BASELINE, RETENTION


class NodeConnection(nengo.Connection):
    """A Connection that accepts a learning rule although its `pre` is a Node."""

    learning_rule_type = LearningRuleTypeParam("learning_rule_type", default=None, optional=True)


def connect_pairs(pairs: Iterable[tuple[Any, Any]]) -> None:
    for pre, post in pairs:
        nengo.Connection(pre, post, synapse=None)


def get_persistent_signals(model: Model, *nodes: nengo.Node) -> dict[str, Signal]:
    return {name: model.sig[node.output][name] for node in nodes for name in node.output.persistent_state}


def evaluate_node(node: nengo.Node, rows: NDArray, state: Mapping[str, NDArray]) -> NDArray:
    """Return the output of a KernelProcess without learning or noise, for inputs that are padded with zeros."""
    process, supplied = node.output, {"key": jax.random.key(0), "is_training": 0, "is_deterministic": 1}
    inputs = np.pad(rows, [(0, 0), (0, process.default_size_in - rows.shape[1])])
    arguments = {name: supplied[name] for name in supplied.keys() & get_parameter_names(process.kernel)}
    return process.evaluate(inputs, **{name: state[name] for name in process.persistent_state}, **arguments)


def compute_td_error(x: Array, previous_value: Array, discount: Array) -> Arrays:
    """delta = r - baseline + discount V(s') - V(s), with V(s') = 0 after termination; 0 at a first step.

    V is the critic's output, or 0 on a step that clears the weights.
    """
    reward, is_terminal, is_transition, value, baseline, retention = x
    value, previous_value = retention * value, retention * previous_value
    error = reward - baseline + discount * (1 - is_terminal) * value - previous_value
    return {"output": is_transition * error, "previous_value": value}


class ActorCriticBase(SteppedNetwork):
    """The Nodes that `ActorCritic` documents. A subclass connects `rates` to `readout`, and that to `action`.

    Attributes:
        readout: Node with the critic's output, and then the action preferences.
    """

    def __init__(
        self,
        neurons: nengo.ensemble.Neurons,
        action_space: gym.Space,
        reward_process: KernelProcess,
        discount: float,
        step_duration: float,
        learning_scale: float,
        seed: int | None,
        label: str,
    ) -> None:
        super().__init__(label, resolve_seed(seed))
        actions = ActionAdapter(action_space)
        self.step_duration = step_duration
        error_process = KernelProcess(
            compute_td_error,
            FEEDBACK_SIZE + 3,
            1,
            constants={"discount": discount},
            state={"previous_value": 0.0},
            step_duration=step_duration,
        )
        # The value of a baseline of 1 on every step. Without discounting, `value` omits it.
        self._horizon = 1 / (1 - discount) if discount < 1 else 0.0
        with self:
            self.feedback = nengo.Node(size_in=FEEDBACK_SIZE, label="feedback")
            self.learning_scale = nengo.Node(learning_scale, label="learning scale")
            self.action = nengo.Node(size_in=actions.size, label="action")
            self.policy = nengo.Node(size_in=actions.preference_count, label="policy")
            self.value = nengo.Node(size_in=1, label="value")
            self.td_error = nengo.Node(error_process, label="TD error")
            self.rates = nengo.Node(WindowMean(neurons.size_out, step_duration), label="rates")
            self.reward_baseline = baseline = nengo.Node(reward_process, label="reward baseline")
            self.readout = readout = nengo.Node(size_in=1 + actions.preference_count, label="readout")
            self.action_mask = nengo.Node(size_in=self.policy.size_in, label="action mask") if actions.counts else None
            connect_pairs(
                [
                    (neurons, self.rates),
                    (readout[0], self.value),
                    (self.feedback, self.td_error[:FEEDBACK_SIZE]),
                    (readout[0], self.td_error[FEEDBACK_SIZE]),
                    (self.feedback, baseline[:FEEDBACK_SIZE]),
                    (self.learning_scale, baseline[-2]),
                    (readout[0], baseline[-1]),
                    (baseline[BASELINE], self.td_error[-2]),
                    (baseline[RETENTION], self.td_error[-1]),
                ]
            )
            nengo.Connection(baseline[BASELINE], self.value, transform=self._horizon, synapse=None)

    def add_sampler(self, process: KernelProcess) -> nengo.Node:
        """Add the Node for a kernel of the module `policies`, and connect all that those kernels share."""
        action_size, preference_count = self.action.size_in, self.policy.size_in
        self._policy_slice = slice(action_size + preference_count, action_size + 2 * preference_count)
        self.sampler = sampler = nengo.Node(process, label="action sampling")
        pairs = [
            (self.readout[1:], sampler[:preference_count]),
            (sampler[:action_size], self.action),
            (sampler[self._policy_slice], self.policy),
        ]
        if self.action_mask is None:
            pairs += [(self.feedback[IS_TRANSITION], sampler[-2]), (self.learning_scale, sampler[-1])]
        else:
            pairs += [(self.action_mask, sampler[preference_count:])]
        connect_pairs(pairs)
        return sampler

    def connect_ports(self, ports: Any) -> None:
        """Connect `feedback`, `action_mask` and `action` to those of a `Controller` or a `GymnasiumNetwork`."""
        connect_pairs([(ports.feedback, self.feedback), (self.action, ports.action)])
        if self.action_mask is not None:
            nengo.Connection(ports.action_mask, self.action_mask, synapse=None)

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        """Return the signals that a checkpoint stores, by name."""
        return get_persistent_signals(model, self.reward_baseline, self.sampler)

    def compute_readout(self, rates: NDArray, state: Mapping[str, NDArray]) -> NDArray:
        """Return `readout` for each row of firing rates in Hz."""
        raise NotImplementedError

    def compute_outputs(self, rates: NDArray, state: Mapping[str, NDArray]) -> tuple[NDArray, NDArray]:
        """Return `value` and `policy` for each row of firing rates in Hz, without an action mask.

        Args:
            state: The learned arrays, by the names of `get_state_signals`.
        """
        readout = self.compute_readout(rates, state)
        baseline = evaluate_node(self.reward_baseline, np.zeros((1, 0)), state)[0, BASELINE]
        policy = evaluate_node(self.sampler, readout[:, 1:], state)[:, self._policy_slice]
        return readout[:, 0] + self._horizon * baseline, policy
