"""Neuron types that are valid at any time step."""

import jax.numpy as jnp
import nengo
from jax import Array

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelNeuronType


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
        inverse_excess = 1 / jnp.maximum(current - 1, 1e-9)
        time_after_spike = available_time - tau_rc * jnp.log(
            1 + jnp.maximum(1 - voltage, 0) * inverse_excess
        )
        interval = tau_ref + tau_rc * jnp.log(1 + inverse_excess)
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
