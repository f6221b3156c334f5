"""LIF neurons under a theta rhythm, integrated in closed form, so that a time step can be a whole cycle."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from nengo.dists import Choice
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import FiniteParam, KernelNeuronType
from nengo_rl.backends.neurons import ExactLIF


def get_cycle_time(step: Array, dt: Array, step_duration: Array) -> Array:
    """Return the seconds from the start of the cycle to the start of time step `step` (from 1)."""
    return (step - 1) % jnp.round(step_duration / dt).astype(int) * dt


def compute_theta_delay(current: Array, voltage: Array, inhibition: Array, tau_rc: Array) -> Array:
    """Return the seconds from `voltage` to the threshold of a `ThetaLIF` neuron with `current` > 1.

    `inhibition` is the present value of I. The solution v = 1 is a root of a quadratic in u.
    """
    excess = jnp.maximum(current - 1, 1e-9)
    discriminant = inhibition**2 - (voltage - current + 2 * inhibition) * excess
    return 2 * tau_rc * jnp.log((inhibition + jnp.sqrt(jnp.maximum(discriminant, 0))) / excess)


class ThetaLIF(KernelNeuronType):
    """LIF neurons that are inhibited at the start of each cycle. A larger current makes them spike earlier in it.

    The inhibitory current decays with a time constant of 2 `tau_rc`. After a spike, a neuron is
    refractory until the next cycle.

    Args:
        step_duration: Seconds per cycle.
        tau_rc: Membrane time constant, in seconds.
        inhibition: Peak of the inhibitory current, in units of the threshold current.
    """

    negative = False
    spiking = True
    state: ClassVar[dict[str, Choice]] = {"voltage": Choice([0]), "has_spiked": Choice([0])}
    step_duration = FiniteParam("step_duration", low=0, low_open=True)
    tau_rc = FiniteParam("tau_rc", low=0, low_open=True)
    inhibition = FiniteParam("inhibition", low=0)

    def __init__(self, step_duration: float, tau_rc: float, inhibition: float) -> None:
        super().__init__()
        self.step_duration, self.tau_rc, self.inhibition = step_duration, tau_rc, inhibition

    def compute_phases(self, current: NDArray) -> NDArray:
        """Return the fraction of the cycle at which a neuron reaches the threshold, from a voltage of 0."""
        delay = compute_theta_delay(jnp.asarray(current), jnp.zeros(()), self.inhibition, self.tau_rc)
        return np.where(current > 1, np.asarray(delay) / self.step_duration, np.inf)

    def rates(self, x: NDArray, gain: NDArray, bias: NDArray) -> NDArray:
        decay = np.exp(-self.step_duration / (2 * self.tau_rc))
        voltage = self.current(x, gain, bias) * (1 - decay**2) - 2 * self.inhibition * (decay - decay**2)
        return (voltage >= 1) / self.step_duration

    @staticmethod
    def kernel(
        current: Array,
        voltage: Array,
        has_spiked: Array,
        step: Array,
        dt: Array,
        step_duration: Array,
        tau_rc: Array,
        inhibition: Array,
    ) -> Arrays:
        """Solve tau_rc dv/dt = J - I - v with threshold 1 and reset 0; output spikes / dt (Hz).

        I = inhibition exp(-t / (2 tau_rc)), at t seconds into the cycle. With u = exp(-dt / (2 tau_rc)),
        a time step gives J (1 - u^2) - 2 I (u - u^2) + v u^2, which crosses 1 at most once.
        """
        time, decay = get_cycle_time(step, dt, step_duration), jnp.exp(-dt / (2 * tau_rc))
        inhibition *= jnp.exp(-time / (2 * tau_rc))
        voltage = current + (voltage - current) * decay**2 - 2 * inhibition * (decay - decay**2)
        is_refractory = (has_spiked > 0) & (time > 0)
        has_spiked = is_refractory | (voltage >= 1)
        return {
            "output": jnp.where(has_spiked & ~is_refractory, 1 / dt, 0),
            "voltage": jnp.where(has_spiked, 0, voltage),
            "has_spiked": has_spiked,
        }


def apply_gate(
    voltage: Array, refractory_time: Array, step: Array, dt: Array, step_duration: Array, phase: Array
) -> tuple[Array, Array]:
    """Return the state of `GatedLIF` neurons: at the start of a cycle, reset and refractory until `phase`."""
    is_start = get_cycle_time(step, dt, step_duration) == 0
    return jnp.where(is_start, 0, voltage), jnp.where(is_start, phase * step_duration, refractory_time)


class GatedLIF(ExactLIF):
    """`ExactLIF` neurons that are clamped to their reset voltage from the start of each cycle until `phase`.

    Args:
        step_duration: Seconds per cycle.
        phase: The fraction of the cycle at which they are released.
    """

    step_duration = FiniteParam("step_duration", low=0, low_open=True)
    phase = FiniteParam("phase", low=0, high=1)

    def __init__(self, step_duration: float, phase: float, tau_rc: float, tau_ref: float) -> None:
        super().__init__(tau_rc, tau_ref)
        self.step_duration, self.phase = step_duration, phase

    def rates(self, x: NDArray, gain: NDArray, bias: NDArray) -> NDArray:
        window = (1 - self.phase) * self.step_duration
        return np.floor((window + self.tau_ref) * super().rates(x, gain, bias)) / self.step_duration

    @staticmethod
    def kernel(  # type: ignore[override]
        current: Array,
        voltage: Array,
        refractory_time: Array,
        step: Array,
        dt: Array,
        step_duration: Array,
        phase: Array,
        tau_rc: Array,
        tau_ref: Array,
        min_voltage: Array,
        amplitude: Array,
    ) -> Arrays:
        """The kernel of `ExactLIF`, after `apply_gate`."""
        voltage, refractory_time = apply_gate(voltage, refractory_time, step, dt, step_duration, phase)
        return ExactLIF.kernel(current, voltage, refractory_time, dt, tau_rc, tau_ref, min_voltage, amplitude)
