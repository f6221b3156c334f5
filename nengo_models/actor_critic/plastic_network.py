"""The actor-critic that reads and trains a `PlasticEncoder`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import gymnasium as gym
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from nengo.builder import Builder, Model, Signal
from nengo.builder.operator import Copy
from numpy.typing import NDArray

from nengo_rl.actor_critic.base import ActorCriticBase, NodeConnection, connect_pairs, get_persistent_signals
from nengo_rl.actor_critic.policies import INITIAL_WIDTH, create_sampling_process
from nengo_rl.backends.kernel import Arrays, SimKernel, create_constants
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.backends.stepped import build_stepped_network
from nengo_rl.envs.actions import ActionAdapter
from nengo_rl.envs.driver import IS_TRANSITION, REWARD
from nengo_rl.learning_rules.rewards import BASELINE, RETENTION, create_centering_process
from nengo_rl.learning_rules.step_sizes import STEP_INPUT_SIZE, create_step_size_process
from nengo_rl.learning_rules.three_factor import CONTROL_SIZE, ThreeFactorTrace
from nengo_rl.settings import declare_setting

if TYPE_CHECKING:
    from nengo_rl.actor_critic.plastic_encoder import PlasticEncoder


def create_plastic_connection(pre: nengo.Node, post: Any, weights: NDArray, step_duration: float) -> nengo.Connection:
    rule_type = ThreeFactorTrace(len(weights), step_duration)
    return NodeConnection(pre, post, transform=weights, learning_rule_type=rule_type, synapse=None)


def get_signal_input(connection: nengo.Connection) -> Any:
    return connection.learning_rule[CONTROL_SIZE : CONTROL_SIZE + connection.size_out]


def get_drift_input(connection: nengo.Connection) -> Any:
    return connection.learning_rule[CONTROL_SIZE + connection.size_out :]


def compute_rate_gradient(critic_weights: Array, actor_weights: Array, score: Array, rate_unit: Array) -> Arrays:
    """The gradient by the rates in Hz: of the value for the critic's neurons, and of ln(pi) for the actor's."""
    actor_gradient = (score[:, None] * actor_weights).sum(axis=0)
    return {"output": jnp.concatenate([critic_weights[0, :-1], actor_gradient[:-1]]) / rate_unit}


class PlasticActorCritic(ActorCriticBase):
    """Value and policy, each read from one half of a `PlasticEncoder`, whose input weights it trains too.

    The arguments and attributes that are not listed here are those of `ActorCritic` and `TraceActorCritic`.

    Args:
        critic_rate: The intended change of the value per step, as a fraction of the TD error.
        actor_rate: The intended change of an action's log-probability per step, for a TD error of mean magnitude.
        noise_decay_steps: Learning steps after which the lower limit of the Gaussian's variance has halved.

    Attributes:
        plastic_connections: The connections with a `ThreeFactorTrace`, by name: "critic_input", "critic",
            "actor_input", "actor" and, for continuous actions, "width", whose weights are ln(sigma).
        score: Node with the gradient of the sampled action's log-probability by the preferences.
    """

    def __init__(
        self,
        encoder: PlasticEncoder,
        action_space: gym.Space,
        *,
        critic_rate: float = 0.5,
        actor_rate: float = 0.1,
        discount: float = 0.99,
        critic_trace_decay: float = 0.8,
        actor_trace_decay: float = 0.8,
        annealing_steps: Annotated[
            float, declare_setting("Learning steps after which the plastic actor's squared rate has halved.", ge=1)
        ] = 300_000.0,
        entropy_weight: float = 0.015,
        bound_weight: float = 0.1,
        noise_decay_steps: float = 10_000.0,
        is_deterministic: bool = False,
        learning_scale: float = 1.0,
        seed: int | None = None,
        label: str = "Actor-critic",
    ) -> None:
        actions, step_duration = ActionAdapter(action_space), encoder.step_duration
        size, head_size = actions.preference_count, encoder.neuron_count // 2
        check_limit("The number of plastic weights", (1 + size) * head_size, MAX_MATRIX_SIZE)
        for name, value in (
            ("discount", discount),
            ("critic_trace_decay", critic_trace_decay),
            ("actor_trace_decay", actor_trace_decay),
        ):
            check_limit(name, value, 1, low=0)
        for name, value in (("critic_rate", critic_rate), ("actor_rate", actor_rate)):
            check_limit(name, value, 1e30, low=0)
        check_limit("annealing_steps", annealing_steps, 1e30)
        reward_process = create_centering_process(step_duration)
        super().__init__(
            encoder.neurons, action_space, reward_process, discount, step_duration, learning_scale, seed, label
        )
        self._head_slices, self._rate_unit = encoder.head_slices, encoder.max_rate
        with self:
            process = create_sampling_process(
                actions,
                entropy_weight,
                bound_weight,
                noise_decay_steps,
                is_deterministic,
                self.seed,
                step_duration,
                is_width_learned=True,
            )
            outputs = self.add_sampler(process)
            # After the action, the sampler outputs groups of one element per preference.
            choice, expectation, regularizer, *width_outputs = (
                outputs[start : start + size] for start in range(actions.size, outputs.size_out, size)
            )
            self._bias = nengo.Node(1.0, label="bias")
            self.score = nengo.Node(size_in=size, label="score")
            self._rate_gradient = nengo.Node(size_in=encoder.neuron_count, label="rate gradient")
            encoder.connect_gradient(self.rates, self._rate_gradient)
            critic, actor = map(
                self._add_readout, encoder.head_slices, (self.readout[:1], self.readout[1:]), strict=True
            )
            self.plastic_connections = {
                "critic_input": encoder.input_connections[0],
                "critic": critic,
                "actor_input": encoder.input_connections[1],
                "actor": actor,
            }
            nengo.Connection(expectation, self.score, transform=-1, synapse=None)
            pairs = [(choice, self.score), (self.score, get_signal_input(actor)), (regularizer, get_drift_input(actor))]
            pairs += [(self._bias, get_signal_input(critic))]
            if width_outputs:
                weights = np.full((size, 1), np.log(INITIAL_WIDTH))
                width = create_plastic_connection(self._bias, outputs[size : 2 * size], weights, step_duration)
                self.plastic_connections["width"] = width
                pairs += zip(width_outputs, (get_signal_input(width), get_drift_input(width)), strict=True)
            connect_pairs(pairs)
            self._add_step_sizes(
                create_step_size_process(
                    len(self.plastic_connections),
                    head_size,
                    (critic_rate, actor_rate),
                    discount,
                    (critic_trace_decay, actor_trace_decay),
                    annealing_steps,
                    step_duration,
                    is_softmax=bool(actions.counts),
                )
            )

    def _add_readout(self, head: slice, post: Any) -> nengo.Connection:
        activity = nengo.Node(size_in=head.stop - head.start + 1, label="activity")
        nengo.Connection(self.rates[head], activity[:-1], transform=1 / self._rate_unit, synapse=None)
        nengo.Connection(self._bias, activity[-1], synapse=None)
        return create_plastic_connection(activity, post, np.zeros((post.size_in, activity.size_in)), self.step_duration)

    def _add_step_sizes(self, process: KernelProcess) -> None:
        self.step_sizes = node = nengo.Node(process, label="step sizes")
        self._norms = nengo.Node(size_in=2 * len(self.plastic_connections), label="trace norms")
        baseline, reward = self.reward_baseline, self.feedback[REWARD]
        sources = (self.td_error, self.feedback[IS_TRANSITION], self.learning_scale, baseline[RETENTION], reward)
        connect_pairs((source, node[index]) for index, source in enumerate(sources))
        nengo.Connection(baseline[BASELINE], node[STEP_INPUT_SIZE - 1], transform=-1, synapse=None)
        nengo.Connection(self._norms, node[STEP_INPUT_SIZE:], synapse=None)
        connect_pairs(
            (node[index * CONTROL_SIZE : (index + 1) * CONTROL_SIZE], connection.learning_rule[:CONTROL_SIZE])
            for index, connection in enumerate(self.plastic_connections.values())
        )

    def build_feedback(self, model: Model) -> None:
        """Add the operators that read the readout's weights and the rules' norms, which no Connection can."""
        weights = {
            f"{name}_weights": model.sig[self.plastic_connections[name]]["weights"] for name in ("critic", "actor")
        }
        reads = weights | {"score": model.sig[self.score]["out"]} | create_constants(rate_unit=self._rate_unit)
        model.add_op(
            SimKernel(compute_rate_gradient, reads=reads, incs={"output": model.sig[self._rate_gradient]["in"]})
        )
        for index, connection in enumerate(self.plastic_connections.values()):
            norms = model.sig[connection.learning_rule]["norms"]
            model.add_op(Copy(norms, model.sig[self._norms]["in"][2 * index : 2 * index + 2], inc=True))

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        state = super().get_state_signals(model) | get_persistent_signals(model, self.step_sizes)
        for name, connection in self.plastic_connections.items():
            state[f"{name}_weights"] = model.sig[connection]["weights"]
            state |= {
                f"{name}_{key}": model.sig[connection.learning_rule][key] for key in ThreeFactorTrace.persistent_state
            }
        return state

    def compute_readout(self, rates: NDArray, state: Mapping[str, NDArray]) -> NDArray:
        weights = (state["critic_weights"], state["actor_weights"])
        return np.hstack(
            [
                rates[:, head] / self._rate_unit @ w[:, :-1].T + w[:, -1]
                for head, w in zip(self._head_slices, weights, strict=True)
            ]
        )


@Builder.register(PlasticActorCritic)
def build_plastic_actor_critic(model: Model, network: PlasticActorCritic, progress: Any = None) -> None:
    build_stepped_network(model, network, progress)
    network.build_feedback(model)
