"""Kernels that sample an action from the actor's preferences.

Each outputs [*action, *choice, *expectation, *regularizer], as the learning rules expect.
`exploration` is 1 to sample and 0 to take the most probable action.
"""

import itertools

import jax
import jax.numpy as jnp
from jax import Array

from nengo_rl.backends.kernel import Arrays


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


def sample_gaussian(x: Array, key: Array, exploration: Array, regularization: Array) -> Arrays:
    """Sample action = clip(mu + N(0, 1), -1, 1). The regularizer keeps mu near those bounds.

    regularizer = -regularization (mu - clip(mu, -1, 1))
    """
    sample = x + exploration * jax.random.normal(key, x.shape)
    regularizer = regularization * (jnp.clip(x, -1, 1) - x)
    return {"output": jnp.concatenate([jnp.clip(sample, -1, 1), sample, x, regularizer])}
