"""The arithmetic outside the circuit: it converts the task's signals, and reads the action."""

import itertools

import jax.numpy as jnp
import nengo
from jax import Array

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.envs.driver import FEEDBACK_SIZE, IS_TRANSITION
from nengo_rl.runtime.controller import Controller


def scale_reward(x: Array, reward_sum: Array, scale: Array, discount: Array) -> Arrays:
    """output = reward / scale, for x = [reward, is_terminal, is_transition], once per environment step.

    `scale` is the largest magnitude so far of reward_sum = discount reward_sum + reward, within an episode.
    Values then lie within about [-1, 1], whatever the unit of the reward.
    """
    reward, _, is_transition = x
    reward_sum = is_transition * (discount * reward_sum + reward)
    scale = jnp.maximum(scale, jnp.abs(reward_sum))
    return {"output": jnp.where(scale > 0, reward / scale, 0), "reward_sum": reward_sum, "scale": scale}


def invert_flag(x: Array) -> Arrays:
    return {"output": 1 - x}


def get_deterministic_flag(is_deterministic: Array) -> Arrays:
    return {"output": is_deterministic}


def split_variables(values: Array, action_counts: tuple[int, ...]) -> list[Array]:
    """Split the last axis into one part per discrete action variable."""
    return jnp.split(values, list(itertools.accumulate(action_counts))[:-1], axis=-1)


def find_forbidden_actions(x: Array, action_counts: tuple[int, ...]) -> Arrays:
    """Output 1 for each action that the mask `x` forbids. A mask of zeros within a variable forbids none."""
    return {"output": jnp.concatenate([mask.max() - mask for mask in split_variables(x, action_counts)])}


def read_discrete_action(x: Array, action_counts: tuple[int, ...]) -> Arrays:
    """Output the index of each variable's most active allowed population, for x = [*activities, *is_forbidden]."""
    activities, is_forbidden = x.reshape(2, -1)
    scores = jnp.where(is_forbidden > 0, -jnp.inf, activities)
    return {"output": jnp.stack([part.argmax() for part in split_variables(scores, action_counts)])}


def read_continuous_action(x: Array) -> Arrays:
    """output = (b - a) / (b + a), for the activities a and b of each pair of populations; 0 if both are silent."""
    negative, positive = x[::2], x[1::2]
    return {"output": (positive - negative) / jnp.maximum(positive + negative, 1e-9)}


class Boundary(nengo.Network):
    """The Nodes between the ports of the controller `ports` and the circuit's neurons.

    Attributes:
        reward: Output: the reward, in the units of the value.
        is_first: Output: 1 on the first observation of an episode.
        is_deterministic: Output: 1 in a deterministic evaluation.
        is_forbidden: Output: 1 for each action that the mask forbids; None for continuous actions.
        readout: Node that converts the activities to the action.
        activities: Input: the activity of each action population.
    """

    def __init__(self, ports: Controller, population_count: int, discount: float) -> None:
        super().__init__("Boundary")
        spec, count = ports.spec, population_count
        with self:
            process = KernelProcess(
                scale_reward,
                FEEDBACK_SIZE,
                1,
                constants={"discount": discount},
                state={"reward_sum": 0.0, "scale": 0.0},
                persistent_state=["scale"],
                step_duration=spec.step_duration,
                phase=0.0,
            )
            self.reward = nengo.Node(process, label="scaled reward")
            self.is_first = nengo.Node(KernelProcess(invert_flag, 1, 1), label="is first")
            self.is_deterministic = nengo.Node(KernelProcess(get_deterministic_flag, 0, 1), label="is deterministic")
            self.activities, self.is_forbidden = nengo.Node(size_in=count, label="activities"), None
            pairs = [(ports.feedback, self.reward), (ports.feedback[IS_TRANSITION], self.is_first)]
            if spec.action_counts:
                options = {"action_counts": spec.action_counts}
                process = KernelProcess(find_forbidden_actions, count, count, options=options)
                self.is_forbidden = nengo.Node(process, label="is forbidden")
                process = KernelProcess(read_discrete_action, 2 * count, spec.action_size, options=options)
                self.readout = nengo.Node(process, label="readout")
                pairs += [(ports.action_mask, self.is_forbidden), (self.is_forbidden, self.readout[count:])]
            else:
                process = KernelProcess(read_continuous_action, count, spec.action_size)
                self.readout = nengo.Node(process, label="readout")
            for pre, post in (*pairs, (self.activities, self.readout[:count]), (self.readout, ports.action)):
                nengo.Connection(pre, post, synapse=None)
