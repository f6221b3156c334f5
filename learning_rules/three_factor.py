"""A three-factor rule with eligibility traces, for any connection whose output has a known gradient."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from nengo_rl.backends.kernel import Arrays, get_step_period
from nengo_rl.backends.kernel_types import FiniteParam, KernelRuleType

CONTROL_SIZE = 5
# Added to a neuron's mean square, as a fraction of its population's mean, so that a silent neuron's gain is bounded.
SQUARE_OFFSET = 1e-3


def compute_gains(mean_squares: Array) -> Array:
    return 1 / jnp.sqrt(mean_squares + SQUARE_OFFSET * mean_squares.mean() + 1e-30)


def update_three_factor_weights(
    x: Array, pre: Array, weights: Array, traces: Array, pre_squares: Array, post_squares: Array, norms: Array
) -> Arrays:
    """Apply the last step's trace e, then add the gradient g = outer(signal, pre) to it.

    w += step_size rho e + drift_rate outer(drift, pre) / sum(pre^2)   rho = 1 / outer(rms(signal), rms(pre))
    e = trace_decay e + g                                              norms = [sum(rho g^2), sum(rho e^2)]
    """
    step_size, drift_rate, trace_decay, averaging_weight, clearing = x[:CONTROL_SIZE]
    signal, drift = x[CONTROL_SIZE:].reshape(2, -1)
    change = jnp.outer(step_size * compute_gains(post_squares), compute_gains(pre_squares)) * traces
    change += jnp.outer(drift_rate * drift / jnp.maximum(pre @ pre, 1e-30), pre)
    pre_squares += averaging_weight * (pre**2 - pre_squares)
    post_squares += averaging_weight * (signal**2 - post_squares)
    pre_gains, post_gains = compute_gains(pre_squares), compute_gains(post_squares)
    traces = trace_decay * traces + jnp.outer(signal, pre)
    return {
        "weights": (1 - clearing) * weights + change,
        "traces": traces,
        "pre_squares": pre_squares,
        "post_squares": post_squares,
        "norms": jnp.stack([(post_gains @ signal**2) * (pre_gains @ pre**2), post_gains @ traces**2 @ pre_gains]),
    }


class ThreeFactorTrace(KernelRuleType):
    """Each synapse keeps a trace of its input times its target's learning signal; a shared step size applies it.

    The rule's input is `[step size, drift rate, trace decay, averaging weight, clearing, *signal, *drift]`.
    `signal` is the gradient of an objective by the connection's output, and `drift` a direction in which that
    output moves without a trace. The averaging weight updates the mean squares of the input and of `signal`.
    A clearing of 1 erases the weights.

    Args:
        size_out: Size of the connection's output.
        step_duration: Seconds between updates.
    """

    kernel = staticmethod(update_three_factor_weights)
    probeable = ("traces", "norms")
    persistent_state = ("pre_squares", "post_squares")
    step_duration = FiniteParam("step_duration", low=0, low_open=True)

    def __init__(self, size_out: int, step_duration: float = 0.05) -> None:
        super().__init__(size_in=CONTROL_SIZE + 2 * size_out)
        self.size_out, self.step_duration = size_out, step_duration

    def get_period(self, dt: float) -> int:
        return get_step_period(self.step_duration, dt)

    def make_state(self, weight_shape: tuple[int, ...]) -> Mapping[str, ArrayLike]:
        return {
            "traces": np.zeros(weight_shape),
            "pre_squares": np.zeros(weight_shape[1]),
            "post_squares": np.zeros(weight_shape[0]),
            "norms": np.zeros(2),
        }
