"""Kernels that turn firing rates into the activity that an actor-critic rule's connection weights.

Their input is [*rates in Hz, is_transition, learning scale]. The state `presence` is 1 for each
neuron, or 0 for one that is silenced, whose activity is then exactly 0.
"""

import jax.numpy as jnp
from jax import Array

from nengo_rl.backends.kernel import Arrays

MIN_MEAN_RATE_WEIGHT = 2e-4


def gate_rates(x: Array, presence: Array) -> Arrays:
    """activity = presence r, in Hz."""
    return {"output": presence * x[:-2], "presence": presence}


def normalize_rates(x: Array, presence: Array, mean_rates: Array, update_count: Array, centering: Array) -> Arrays:
    """activity = c / |c|, with c = presence (r - centering m), for rates r and their running mean m.

    m += presence max(1 / (update_count + 150), MIN_MEAN_RATE_WEIGHT) (r - m), on each learning step
    """
    rates, is_learning = x[:-2], x[-2] * x[-1] > 0
    centered = presence * (rates - centering * mean_rates)
    weight = is_learning * jnp.maximum(1 / (update_count + 150), MIN_MEAN_RATE_WEIGHT)
    return {
        "output": centered / jnp.sqrt(jnp.maximum(centered @ centered, 1e-12)),
        "presence": presence,
        "mean_rates": mean_rates + weight * presence * (rates - mean_rates),
        "update_count": update_count + is_learning,
    }
