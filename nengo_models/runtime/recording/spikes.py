"""Spike counts and spike times, from the signals of a built population."""

import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from nengo.builder import Model, Signal
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays, SimKernel, create_constants, get_phase_step, get_step_period
from nengo_rl.backends.neurons import BernoulliSpiking

SPIKE_DTYPE = np.dtype([("time", np.float64), ("neuron", np.int32)])
STEP_MARGIN = 1e-6  # Fraction of dt that keeps a rounded spike time inside its time step.


def get_spike_area(neuron_type: nengo.neurons.NeuronType) -> float:
    """Return the integral of a neuron's output over one spike."""
    return float(getattr(neuron_type, "amplitude", 1.0))


def count_spikes(x: Array, scale: Array) -> Arrays:
    """output = round(x dt / amplitude), for the neurons' output x in Hz."""
    return {"output": jnp.round(x * scale)}


def build_spike_counts(model: Model, ensemble: nengo.Ensemble) -> Signal:
    """Return a signal with each neuron's number of spikes in the time step."""
    counts = Signal(np.zeros(ensemble.n_neurons, np.float32), name="spike_counts")
    scale = create_constants(scale=model.dt / get_spike_area(ensemble.neuron_type))
    model.add_op(
        SimKernel(count_spikes, reads={"x": model.sig[ensemble.neurons]["out"]} | scale, sets={"output": counts})
    )
    return counts


def compute_spike_times(
    neuron_type: nengo.neurons.NeuronType, dt: float, first_step: int, counts: NDArray, schedule: NDArray | None = None
) -> NDArray:
    """Return the spikes in order of time. Row 0 of `counts` and `schedule` is time step `first_step`, from 0.

    Without a `schedule` or a phase, the spikes of one time step are spread evenly over it.
    """
    steps, neurons = np.nonzero(counts)
    spike_counts = np.abs(counts[steps, neurons]).astype(int)
    intervals = dt / spike_counts
    first_times = intervals / 2
    if schedule is not None:
        first_times, intervals = schedule[steps, neurons], schedule[steps, counts.shape[1] + neurons]
    elif isinstance(neuron_type, BernoulliSpiking):
        phase_step = get_phase_step(neuron_type.phase, get_step_period(neuron_type.step_duration, dt))
        first_times = np.full(len(steps), neuron_type.phase * neuron_type.step_duration - phase_step * dt)
    sources = np.repeat(np.arange(len(steps)), spike_counts)
    ranks = np.arange(len(sources)) - (spike_counts.cumsum() - spike_counts)[sources]
    offsets = np.clip(first_times[sources] + ranks * intervals[sources], STEP_MARGIN * dt, (1 - STEP_MARGIN) * dt)
    spikes = np.empty(len(sources), SPIKE_DTYPE)
    spikes["time"], spikes["neuron"] = (first_step + steps[sources]) * dt + offsets, neurons[sources]
    return spikes[np.argsort(spikes["time"], kind="stable")]


def split_by_neuron(times: NDArray, neurons: NDArray, neuron_count: int) -> list[NDArray]:
    """Return the `times` of each neuron's spikes."""
    boundaries = np.bincount(neurons, minlength=neuron_count).cumsum()[:-1]
    return np.split(times[np.argsort(neurons, kind="stable")], boundaries)
