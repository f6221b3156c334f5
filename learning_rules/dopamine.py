"""Rules that multiply a synapse's eligibility trace by the dopamine signal.

L(tau, x) is the low-pass filter tau dy/dt = x - y. Times are in seconds, and spike trains in Hz.
"""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import FiniteParam, KernelRuleType


def filter_trace(trace: Array, x: Array, tau: Array, dt: Array) -> Array:
    """Return L(tau, x) one time step after it was `trace`."""
    return trace - jnp.expm1(-dt / tau) * (x - trace)


class DopamineRule(KernelRuleType):
    """The critic's rule: a presynaptic eligibility trace, times dopamine. Its input is the dopamine signal.

    Args:
        pre_tau: Time constant of the presynaptic trace, which delays the eligibility.
        eligibility_tau: Time constant of the eligibility trace.
    """

    learning_rate = FiniteParam("learning_rate", low=0)
    pre_tau = FiniteParam("pre_tau", low=0, low_open=True)
    eligibility_tau = FiniteParam("eligibility_tau", low=0, low_open=True)
    probeable = ("pre_trace", "eligibility")

    def __init__(self, learning_rate: float, pre_tau: float, eligibility_tau: float) -> None:
        super().__init__(learning_rate, size_in=1)
        self.pre_tau, self.eligibility_tau = pre_tau, eligibility_tau

    def make_state(self, weight_shape: tuple[int, ...]) -> Mapping[str, ArrayLike]:
        return {"pre_trace": np.zeros(weight_shape[1]), "eligibility": np.zeros(weight_shape[1])}

    @staticmethod
    def kernel(
        weights: Array,
        pre: Array,
        x: Array,
        pre_trace: Array,
        eligibility: Array,
        dt: Array,
        learning_rate: Array,
        pre_tau: Array,
        eligibility_tau: Array,
    ) -> Arrays:
        """dw_j/dt = learning_rate d L(eligibility_tau, L(pre_tau, pre_j)), for x = [d]."""
        return {
            "weights": weights + learning_rate * dt * x[0] * eligibility,
            "pre_trace": filter_trace(pre_trace, pre, pre_tau, dt),
            "eligibility": filter_trace(eligibility, pre_trace, eligibility_tau, dt),
        }


class HebbianDopamineRule(KernelRuleType):
    """The actor's rule: an eligibility trace of coincident pre- and postsynaptic activity, times dopamine.

    Its input is the dopamine signal, and then the activity of the cells that each row of the weights excites.

    Args:
        post_count: Number of rows of the weights.
        pre_tau: Time constant of the presynaptic trace.
        post_tau: Time constant of the postsynaptic trace.
        mean_tau: Time constant of the postsynaptic trace's own mean.
        centering: Fraction of that mean which is subtracted.
        eligibility_tau: Time constant of the eligibility trace.
        depression_bias: A negative dopamine signal counts 1 + depression_bias times, and a positive one
            1 - depression_bias times. That weakens a frequent choice, which maintains exploration.
    """

    learning_rate = FiniteParam("learning_rate", low=0)
    pre_tau = FiniteParam("pre_tau", low=0, low_open=True)
    post_tau = FiniteParam("post_tau", low=0, low_open=True)
    mean_tau = FiniteParam("mean_tau", low=0, low_open=True)
    centering = FiniteParam("centering", low=0, high=1)
    eligibility_tau = FiniteParam("eligibility_tau", low=0, low_open=True)
    depression_bias = FiniteParam("depression_bias", low=0, high=1)
    probeable = ("pre_trace", "post_trace", "post_mean", "eligibility")

    def __init__(
        self,
        learning_rate: float,
        post_count: int,
        *,
        pre_tau: float,
        post_tau: float,
        mean_tau: float,
        centering: float,
        eligibility_tau: float,
        depression_bias: float,
    ) -> None:
        super().__init__(learning_rate, size_in=1 + post_count)
        self.pre_tau, self.post_tau, self.mean_tau, self.eligibility_tau = pre_tau, post_tau, mean_tau, eligibility_tau
        self.centering, self.depression_bias = centering, depression_bias

    def make_state(self, weight_shape: tuple[int, ...]) -> Mapping[str, ArrayLike]:
        post_count, pre_count = weight_shape
        return {
            "pre_trace": np.zeros(pre_count),
            "post_trace": np.zeros(post_count),
            "post_mean": np.zeros(post_count),
            "eligibility": np.zeros(weight_shape),
        }

    @staticmethod
    def kernel(
        weights: Array,
        pre: Array,
        x: Array,
        pre_trace: Array,
        post_trace: Array,
        post_mean: Array,
        eligibility: Array,
        dt: Array,
        learning_rate: Array,
        pre_tau: Array,
        post_tau: Array,
        mean_tau: Array,
        centering: Array,
        eligibility_tau: Array,
        depression_bias: Array,
    ) -> Arrays:
        """dw_ij/dt = learning_rate (d - depression_bias abs(d)) e_ij, for x = `[d, *post]`.

        e_ij = L(eligibility_tau, (q_i - centering L(mean_tau, q_i)) L(pre_tau, pre_j)), q_i = L(post_tau, post_i)
        """
        dopamine, coincidence = x[0], jnp.outer(post_trace - centering * post_mean, pre_trace)
        return {
            "weights": weights + learning_rate * dt * (dopamine - depression_bias * jnp.abs(dopamine)) * eligibility,
            "pre_trace": filter_trace(pre_trace, pre, pre_tau, dt),
            "post_trace": filter_trace(post_trace, x[1:], post_tau, dt),
            "post_mean": filter_trace(post_mean, post_trace, mean_tau, dt),
            "eligibility": filter_trace(eligibility, coincidence, eligibility_tau, dt),
        }
