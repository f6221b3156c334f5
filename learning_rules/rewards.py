"""Kernels that prepare the reward for an actor-critic rule.

Their input is [reward, is_terminal, is_transition, learning scale, the critic's output], and their
output is [baseline, retention, error floor]. The critic learns the value of the reward minus the
baseline. Retention is 0 on a step that clears the weights, and 1 otherwise. The actor divides the
TD error by at least the error floor.
"""

import jax.numpy as jnp
from jax import Array

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess

REWARD_INPUT_SIZE, REWARD_OUTPUT_SIZE = 5, 3
BASELINE, RETENTION, ERROR_FLOOR = range(REWARD_OUTPUT_SIZE)
MIN_REWARD_WEIGHT = 1e-3
MAX_STEP_COST = 0.7  # Lower semideviations of the reward.
# The error floor's growth per step and its limit, as fractions of the last positive reward.
FLOOR_GROWTH, MAX_FLOOR = 5e-4, 0.15


def keep_reward(x: Array) -> Arrays:
    """Output a baseline and an error floor of 0, which leave the reward and the TD error as they are."""
    return {"output": jnp.zeros(REWARD_OUTPUT_SIZE).at[RETENTION].set(1)}


def update_error_floor(reward: Array, is_learning: Array, positive_reward: Array, error_floor: Array) -> Arrays:
    """floor = p min(FLOOR_GROWTH n, MAX_FLOOR), n steps after the last positive reward p.

    Long after a reward the TD error is mostly spike noise. Without the floor, the actor would amplify
    it into an arbitrary drift, which ends at a boundary of the state space.
    """
    is_positive = is_learning & (reward > 0)
    error_floor = jnp.minimum(error_floor + is_learning * FLOOR_GROWTH * positive_reward, MAX_FLOOR * positive_reward)
    return {
        "positive_reward": jnp.where(is_positive, reward, positive_reward),
        "error_floor": jnp.where(is_positive, 0, error_floor),
    }


def center_reward(
    x: Array,
    reward_origin: Array,
    reward_mean: Array,
    reward_semideviation: Array,
    reward_count: Array,
    has_reward_varied: Array,
    is_reward_absolute: Array,
    positive_reward: Array,
    error_floor: Array,
    is_training: Array,
) -> Arrays:
    """baseline = m + clip(-m, 0, MAX_STEP_COST s), for the reward's running mean m and lower semideviation s.

    That cancels an offset, except for a small cost per step. The cost makes unvisited states look
    better than visited ones, which drives the search for a terminal state. A constant negative reward
    is kept whole, as the only such signal; the weights that it has shaped are cleared if it varies.

    The baseline is 0 from the first termination on, because an offset then changes the optimal
    policy, and also if the critic was trained before the first step. `reward_mean` is relative to
    `reward_origin`, the first reward, so that a large offset does not round its updates to 0.
    """
    reward, is_terminal, is_transition, learning_scale, value = x
    is_learning = is_transition * learning_scale * is_training > 0
    is_first = is_learning & (reward_count == 0)
    is_absolute = (is_reward_absolute > 0) | is_learning & (is_terminal > 0) | is_first & (value != 0)
    origin = jnp.where(is_first, reward, reward_origin)
    has_varied = (has_reward_varied > 0) | is_learning & (reward != origin)
    is_clearing = has_varied & (has_reward_varied == 0) & (origin < 0) & ~is_absolute

    weight = is_learning * jnp.maximum(1 / (reward_count + 1), MIN_REWARD_WEIGHT)
    deviation = reward - origin - reward_mean
    reward_mean += weight * deviation
    semideviation = jnp.sqrt(1 - weight) * jnp.hypot(reward_semideviation, jnp.sqrt(weight) * jnp.minimum(deviation, 0))
    mean = origin + reward_mean
    step_cost = jnp.clip(-mean, 0, jnp.where(has_varied, MAX_STEP_COST * semideviation, jnp.inf))
    baseline = jnp.where(is_absolute, 0, mean + step_cost)
    floor_state = update_error_floor(reward - baseline, is_learning, positive_reward, error_floor)
    return floor_state | {
        "output": jnp.stack([baseline, ~is_clearing, floor_state["error_floor"]]),
        "reward_origin": origin,
        "reward_mean": reward_mean,
        "reward_semideviation": semideviation,
        "reward_count": reward_count + is_learning,
        "has_reward_varied": has_varied,
        "is_reward_absolute": is_absolute,
    }


def create_centering_process(step_duration: float) -> KernelProcess:
    state = dict.fromkeys(
        ("reward_origin", "reward_mean", "reward_semideviation", "positive_reward", "error_floor"), 0.0
    )
    state |= dict.fromkeys(("reward_count", "has_reward_varied", "is_reward_absolute"), 0)
    return KernelProcess(
        center_reward,
        REWARD_INPUT_SIZE,
        REWARD_OUTPUT_SIZE,
        state=state,
        persistent_state=tuple(state),
        step_duration=step_duration,
    )
