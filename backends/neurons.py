"""Neuron types that are valid at any time step."""

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import FiniteParam, KernelNeuronType
from nengo_rl.backends.windows import is_at_phase


def compute_spike_intervals(current: Array, voltage: Array, tau_rc: Array, tau_ref: Array) -> tuple[Array, Array]:
    """Return the seconds from `voltage` to the threshold, and between spikes, of a LIF neuron with `current` > 1."""
    inverse_excess = 1 / jnp.maximum(current - 1, 1e-9)
    delay = tau_rc * jnp.log(1 + jnp.maximum(1 - voltage, 0) * inverse_excess)
    return delay, tau_ref + tau_rc * jnp.log(1 + inverse_excess)


class ExactLIF(KernelNeuronType, nengo.LIF):
    """LIF neurons integrated in closed form: exact for a current that is constant over `dt`.

    A neuron can spike several times in one step. The arguments are those of `nengo.LIF`.
    """

    @staticmethod
    def kernel(
        current: Array,
        voltage: Array,
        refractory_time: Array,
        dt: Array,
        tau_rc: Array,
        tau_ref: Array,
        min_voltage: Array,
        amplitude: Array,
    ) -> Arrays:
        """Solve tau_rc dv/dt = J - v with threshold 1 and reset 0; output spikes / dt (Hz).

        The first spike comes after tau_rc ln((J - v) / (J - 1)) seconds, and the next ones at
        intervals of tau_ref + tau_rc ln(J / (J - 1)).
        """
        available_time = dt - refractory_time
        delay, interval = compute_spike_intervals(current, voltage, tau_rc, tau_ref)
        time_after_spike = available_time - delay
        is_spiking = (current > 1) & (time_after_spike >= 0)
        spike_count = jnp.where(is_spiking, jnp.floor(time_after_spike / interval) + 1, 0)
        # Negative while the neuron is refractory at the end of the step.
        integration_time = jnp.where(
            is_spiking, time_after_spike - (spike_count - 1) * interval - tau_ref, available_time
        )
        start_voltage = jnp.where(is_spiking, 0, voltage)
        decay = jnp.exp(-jnp.maximum(integration_time, 0) / tau_rc)
        return {
            "output": spike_count * (amplitude / dt),
            "voltage": jnp.maximum(current + (start_voltage - current) * decay, min_voltage),
            "refractory_time": jnp.maximum(-integration_time, 0),
        }


class BernoulliSpiking(KernelNeuronType):
    """Neurons that spike at most once per `step_duration`, with their input as the probability.

    Args:
        step_duration: Seconds per cycle.
        phase: The fraction of the cycle at which they spike.
    """

    negative = False
    spiking = True
    step_duration = FiniteParam("step_duration", low=0, low_open=True)
    phase = FiniteParam("phase", low=0, high=1)

    def __init__(self, step_duration: float, phase: float = 0.0) -> None:
        super().__init__()
        self.step_duration, self.phase = step_duration, phase

    def rates(self, x: NDArray, gain: NDArray, bias: NDArray) -> NDArray:
        return np.clip(self.current(x, gain, bias), 0, 1) / self.step_duration

    def max_rates_intercepts(self, gain: NDArray, bias: NDArray) -> tuple[NDArray, NDArray]:
        return np.clip(gain + bias, 0, 1) / self.step_duration, -bias / gain

    @staticmethod
    def kernel(current: Array, key: Array, step: Array, dt: Array, step_duration: Array, phase: Array) -> Arrays:
        """output = Bernoulli(current) / dt (Hz) in the time step that contains `phase`, else 0."""
        threshold = jax.lax.optimization_barrier(jax.random.uniform(key, current.shape))
        return {"output": jnp.where(threshold < current, is_at_phase(step, phase, step_duration, dt) / dt, 0)}
