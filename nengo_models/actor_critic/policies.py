"""Kernels that sample an action from the actor's preferences.

Each outputs [*action, *choice, *expectation, *regularizer], as the learning rules expect.
They take the most probable action if `exploration` is 0 or `is_deterministic` is 1, and sample otherwise.
"""

import itertools

import jax
import jax.numpy as jnp
from jax import Array

from nengo_rl.backends.kernel import Arrays

MIN_NOISE_SCALE = 0.2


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
    regularizer = regularization * (jnp.clip(mean, -1, 1) - mean)
    return {
        "output": jnp.concatenate([jnp.clip(sample, -1, 1), sample, mean, regularizer]),
        "learning_steps": learning_steps + is_learning,
    }
