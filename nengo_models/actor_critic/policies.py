"""Kernels that sample an action from the actor's preferences.

Each outputs [*action, *choice, *expectation, *regularizer], as the learning rules expect.
`exploration` is 1 to sample and 0 to take the most probable action.
"""

import itertools

import jax
import jax.numpy as jnp
from jax import Array

from nengo_rl.backends.kernel import Arrays

MIN_NOISE_SCALE = 0.2


def sample_categorical(
    x: Array, key: Array, exploration: Array, regularization: Array, action_counts: tuple[int, ...]
) -> Arrays:
    """Sample one softmax per action variable. The regularizer is the gradient of its entropy H.

    pi = softmax(x); regularizer = -regularization pi (ln(pi) + H)
    """
    stops = list(itertools.accumulate(action_counts))[:-1]
    perturbed = x + exploration * jax.random.gumbel(key, x.shape)
    parts = []
    for logits, scores in zip(jnp.split(x, stops), jnp.split(perturbed, stops), strict=True):
        log_policy = jax.nn.log_softmax(logits)
        policy, action = jnp.exp(log_policy), jnp.argmax(scores)
        gradient = policy * ((policy * log_policy).sum() - log_policy)
        parts.append((action[None], jax.nn.one_hot(action, logits.size), policy, regularization * gradient))
    return {"output": jnp.concatenate([part for column in zip(*parts, strict=True) for part in column])}


def sample_gaussian(
    x: Array, key: Array, exploration: Array, regularization: Array, decay_steps: Array, learning_steps: Array
) -> Arrays:
    """Sample action = clip(mu + sigma N(0, 1), -1, 1), for x = [*mu, is_transition, learning scale].

    sigma^2 = 1 / (1 + learning_steps / decay_steps), with sigma >= MIN_NOISE_SCALE
    regularizer = -regularization (mu - clip(mu, -1, 1)), which keeps mu near the bounds
    """
    mean, is_learning = x[:-2], x[-2] * x[-1] > 0
    noise_scale = jnp.maximum(jax.lax.rsqrt(1 + learning_steps / decay_steps), MIN_NOISE_SCALE)
    sample = mean + exploration * noise_scale * jax.random.normal(key, mean.shape)
    regularizer = regularization * (jnp.clip(mean, -1, 1) - mean)
    return {
        "output": jnp.concatenate([jnp.clip(sample, -1, 1), sample, mean, regularizer]),
        "learning_steps": learning_steps + is_learning,
    }
