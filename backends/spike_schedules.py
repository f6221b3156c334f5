"""The times of spikes within a time step, for the neuron types that are integrated in closed form.

Each schedule outputs the seconds to every neuron's first spike in the time step, and then the intervals of the
next ones. They are valid for the neurons that spike.
"""

from typing import Any

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from nengo.builder import Builder, Model, Signal

from nengo_rl.backends.kernel import Arrays, Kernel, SimKernel, create_constants, get_parameter_names
from nengo_rl.backends.kernel_types import create_parameter_signals
from nengo_rl.backends.neurons import ExactLIF, compute_spike_intervals
from nengo_rl.backends.theta_neurons import GatedLIF, ThetaLIF, apply_gate, compute_theta_delay, get_cycle_time


def schedule_spikes(current: Array, voltage: Array, refractory_time: Array, tau_rc: Array, tau_ref: Array) -> Arrays:
    # Without the barrier, XLA would share terms with the neurons' kernel, which could change its rounding.
    delay, interval = compute_spike_intervals(*jax.lax.optimization_barrier((current, voltage, tau_rc, tau_ref)))
    return {"output": jnp.concatenate([refractory_time + delay, interval])}


def schedule_gated_spikes(
    current: Array,
    voltage: Array,
    refractory_time: Array,
    step: Array,
    dt: Array,
    step_duration: Array,
    phase: Array,
    tau_rc: Array,
    tau_ref: Array,
) -> Arrays:
    voltage, refractory_time = apply_gate(voltage, refractory_time, step, dt, step_duration, phase)
    return schedule_spikes(current, voltage, refractory_time, tau_rc, tau_ref)


def schedule_theta_spikes(
    current: Array, voltage: Array, step: Array, dt: Array, step_duration: Array, tau_rc: Array, inhibition: Array
) -> Arrays:
    current, voltage, tau_rc = jax.lax.optimization_barrier((current, voltage, tau_rc))
    inhibition *= jnp.exp(-get_cycle_time(step, dt, step_duration) / (2 * tau_rc))
    delay = compute_theta_delay(current, voltage, inhibition, tau_rc)
    return {"output": jnp.concatenate([delay, jnp.full_like(delay, step_duration)])}


# By the neurons' kernel, because a subclass that replaces it has other spike times.
SCHEDULES: dict[Any, Kernel] = {
    ExactLIF.kernel: schedule_spikes,
    GatedLIF.kernel: schedule_gated_spikes,
    ThetaLIF.kernel: schedule_theta_spikes,
}


def build_spike_schedule(model: Model, ensemble: nengo.Ensemble) -> list[Signal]:
    """Return the signal of the ensemble's schedule, or no signal if its neuron type has none."""
    neuron_type, signals = ensemble.neuron_type, model.sig[ensemble.neurons]
    kernel = SCHEDULES.get(getattr(neuron_type, "kernel", None))
    if kernel is None:
        return []
    schedule = Signal(np.zeros(2 * ensemble.n_neurons, np.float32), name="spike_schedule")
    # Nengo orders reads before updates, so the kernel has the state at the start of the time step.
    reads = {name: signals[name] for name in neuron_type.state if name in get_parameter_names(kernel)}
    reads |= {"current": signals["in"]} | create_parameter_signals(kernel, neuron_type, model.dt)
    model.add_op(SimKernel(kernel, reads=reads, sets={"output": schedule}, model=model))
    return [schedule]


def compute_cycle_phases(x: Array, schedule: Array, step: Array, dt: Array, step_duration: Array) -> Arrays:
    """Output the time of each spike in x as a fraction of the cycle, and 0 without a spike."""
    times = get_cycle_time(step, dt, step_duration) + schedule[: x.size]
    return {"output": jnp.where(x > 0, times / step_duration, 0)}


class SpikePhases(nengo.Process):
    """Node output with the phase of each spike of a `ThetaLIF` ensemble, whose neurons are the Node's input."""

    def __init__(self, ensemble: nengo.Ensemble) -> None:
        super().__init__(default_size_in=ensemble.n_neurons, default_size_out=ensemble.n_neurons)
        self.ensemble = ensemble

    def __repr__(self) -> str:
        return f"SpikePhases({self.ensemble})"


@Builder.register(SpikePhases)
def build_spike_phases(model: Model, process: SpikePhases, sig_in: Signal, sig_out: Signal, mode: str) -> Signal:
    (schedule,) = build_spike_schedule(model, process.ensemble)
    constants = create_constants(dt=model.dt, step_duration=process.ensemble.neuron_type.step_duration)
    reads = {"x": sig_in, "schedule": schedule} | constants
    model.add_op(SimKernel(compute_cycle_phases, reads=reads, sets={"output": sig_out}, model=model))
    return sig_out
