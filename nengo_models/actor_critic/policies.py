"""Kernels that sample an action from the actor's preferences.

Each outputs [*action, *choice, *expectation, *regularizer], as the learning rules expect.
They take the most probable action if `exploration` is 0 or `is_deterministic` is 1, and sample otherwise.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import check_limit
from nengo_rl.envs.actions import ActionAdapter

MIN_NOISE_SCALE = 0.2
INITIAL_WIDTH = 0.5
MIN_WIDTH_RANGE = (0.42, 0.02)  # The lower limit of a learned width: at first, and at last.


def sample_categorical(
    x: Array,
    key: Array,
    exploration: Array,
    is_deterministic: Array,
    regularization: Array,
    action_counts: tuple[int, ...],
) -> Arrays:
    """Sample one softmax per action variable. The regularizer is the gradient of its entropy H.

    x = [*preferences, *mask]. A mask of zeros within a variable allows all of its actions.
    pi = softmax(preferences) over the allowed actions; regularizer = -regularization pi (ln(pi) + H)
    """
    stops = list(itertools.accumulate(action_counts))[:-1]
    rows = x.reshape(2, -1)
    noise = exploration * (1 - is_deterministic) * jax.random.gumbel(key, rows[0].shape)
    parts = []
    for (preferences, mask), perturbation in zip(jnp.split(rows, stops, axis=1), jnp.split(noise, stops), strict=True):
        is_allowed = (mask != 0) | jnp.all(mask == 0)
        logits = jnp.where(is_allowed, preferences, -jnp.inf)
        log_policy = jnp.where(is_allowed, jax.nn.log_softmax(logits), 0)
        policy, action = is_allowed * jnp.exp(log_policy), jnp.argmax(logits + perturbation)
        gradient = policy * ((policy * log_policy).sum() - log_policy)
        parts.append((action[None], jax.nn.one_hot(action, logits.size), policy, regularization * gradient))
    return {"output": jnp.concatenate([part for column in zip(*parts, strict=True) for part in column])}


def compute_bound_penalty(mean: Array, weight: Array) -> Array:
    return weight * (jnp.clip(mean, -1, 1) - mean)


def sample_gaussian(
    x: Array,
    key: Array,
    exploration: Array,
    is_deterministic: Array,
    regularization: Array,
    decay_steps: Array,
    learning_steps: Array,
) -> Arrays:
    """Sample action = clip(mu + sigma N(0, 1), -1, 1), for x = [*mu, is_transition, learning scale].

    sigma^2 = 1 / (1 + learning_steps / decay_steps), with sigma >= MIN_NOISE_SCALE
    regularizer = -regularization (mu - clip(mu, -1, 1)), which keeps mu near the bounds
    """
    mean, is_learning = x[:-2], x[-2] * x[-1] > 0
    noise_scale = jnp.maximum(jax.lax.rsqrt(1 + learning_steps / decay_steps), MIN_NOISE_SCALE)
    sample = mean + exploration * (1 - is_deterministic) * noise_scale * jax.random.normal(key, mean.shape)
    regularizer = compute_bound_penalty(mean, regularization)
    return {
        "output": jnp.concatenate([jnp.clip(sample, -1, 1), sample, mean, regularizer]),
        "learning_steps": learning_steps + is_learning,
    }


def sample_learned_gaussian(
    x: Array,
    key: Array,
    exploration: Array,
    is_deterministic: Array,
    regularization: Array,
    decay_steps: Array,
    learning_steps: Array,
) -> Arrays:
    """Sample as `sample_gaussian` does, for x = [*mu, *ln(sigma), is_transition, learning scale].

    sigma is limited to at most 1, and to at least a value that decays over MIN_WIDTH_RANGE. The choice is
    mu + n / sigma for the noise n ~ N(0, 1), so that choice - expectation is the gradient of ln(pi) by mu.
    Two more groups follow: the gradient by ln(sigma), n^2 - 1, and the distance from ln(sigma) to its limits.
    """
    (mean, log_width), is_learning = x[:-2].reshape(2, -1), x[-2] * x[-1] > 0
    min_width = jnp.maximum(MIN_WIDTH_RANGE[0] * jax.lax.rsqrt(1 + learning_steps / decay_steps), MIN_WIDTH_RANGE[1])
    limited = jnp.clip(log_width, jnp.log(min_width), 0)
    width, noise = jnp.exp(limited), exploration * (1 - is_deterministic) * jax.random.normal(key, mean.shape)
    parts = [
        jnp.clip(mean + width * noise, -1, 1),
        mean + noise / width,
        mean,
        compute_bound_penalty(mean, regularization),
    ]
    return {
        "output": jnp.concatenate([*parts, noise**2 - 1, limited - log_width]),
        "learning_steps": learning_steps + is_learning,
    }


def create_sampling_process(
    actions: ActionAdapter,
    entropy_weight: float,
    bound_weight: float,
    noise_decay_steps: float,
    is_deterministic: bool,
    seed: int,
    step_duration: float,
    *,
    is_width_learned: bool = False,
) -> KernelProcess:
    """Return the process of the kernel for `actions`. The arguments are those of `ActorCritic`."""
    size, constants = actions.preference_count, {"exploration": float(not is_deterministic)}
    create_process = partial(KernelProcess, seed=seed, step_duration=step_duration)
    if actions.counts:
        constants |= {"regularization": float(entropy_weight)}
        options = {"action_counts": actions.counts}
        return create_process(
            sample_categorical, 2 * size, actions.size + 3 * size, constants=constants, options=options
        )
    check_limit("noise_decay_steps", noise_decay_steps, 1e30)
    return create_process(
        *(
            (sample_learned_gaussian, 2 * size + 2, 6 * size)
            if is_width_learned
            else (sample_gaussian, size + 2, 4 * size)
        ),
        constants=constants | {"regularization": float(bound_weight), "decay_steps": float(noise_decay_steps)},
        state={"learning_steps": 0},
        persistent_state=("learning_steps",),
    )
