"""LIF classifier cells, and the interneurons whose feedforward inhibition sets their threshold."""

import math

import nengo
import numpy as np

from nengo_rl.backends.theta_neurons import GatedLIF
from nengo_rl.backends.windows import WindowMean
from nengo_rl.hippocampus.populations import PFC_START, create_population

MAX_BURST_SIZE = 7  # Spikes per cycle. It is odd, so that a burst is always above or below half of it.
MEMBRANE_CYCLES = 0.16  # The membrane time constant: 20 ms at 8 Hz.
REFRACTORY_CYCLES = (1 - PFC_START) / (MAX_BURST_SIZE - 0.5)
INTERNEURON_COUNT = 512
SPIKES_PER_LOGIT = 8  # The resolution of the inhibition.


def compute_decision_current() -> float:
    """Return the least current that gives a burst of more than half of MAX_BURST_SIZE."""
    spike_count = (MAX_BURST_SIZE + 1) // 2
    charge_time = (1 - PFC_START - (spike_count - 1) * REFRACTORY_CYCLES) / spike_count
    return -1 / math.expm1(-charge_time / MEMBRANE_CYCLES)


def add_interneurons(
    neurons: nengo.ensemble.Neurons, inverse_temperature: float, step_duration: float
) -> tuple[nengo.Ensemble, nengo.Node]:
    """Add and return integrate-and-fire cells that all of `neurons` excite, and a Node with their inhibition.

    That is beta sum(f*), to within one spike: the cells have equal inputs and evenly spaced voltages, so they
    fire in turn.
    """
    voltages = (np.arange(INTERNEURON_COUNT) + 0.5) / INTERNEURON_COUNT
    neuron_type = nengo.SpikingRectifiedLinear(initial_state={"voltage": voltages})
    interneurons = create_population(INTERNEURON_COUNT, neuron_type, "interneurons")
    inhibition = nengo.Node(WindowMean(1, step_duration), label="inhibition")
    excitation = np.full((1, neurons.size_out), inverse_temperature * SPIKES_PER_LOGIT / INTERNEURON_COUNT)
    nengo.Connection(neurons, interneurons, transform=excitation, synapse=None)
    weights = np.full((1, INTERNEURON_COUNT), step_duration / SPIKES_PER_LOGIT)
    nengo.Connection(interneurons.neurons, inhibition, transform=weights, synapse=None)
    return interneurons, inhibition


def add_classifiers(
    q_values: nengo.Node, inhibition: nengo.Node, inverse_temperature: float, step_duration: float
) -> tuple[nengo.Ensemble, nengo.Node]:
    """Add and return LIF cells, and a Node with each one's spike count in the cycle over MAX_BURST_SIZE.

    Their current is J = J_0 (1 + beta Q - inhibition), where J_0 is the decision current.
    """
    count, current = q_values.size_out, compute_decision_current()
    neuron_type = GatedLIF(step_duration, PFC_START, MEMBRANE_CYCLES * step_duration, REFRACTORY_CYCLES * step_duration)
    cells = create_population(count, neuron_type, "cells", bias=current)
    rates = nengo.Node(WindowMean(count, step_duration), label="rates")
    nengo.Connection(q_values, cells.neurons, transform=current * inverse_temperature, synapse=None)
    nengo.Connection(inhibition, cells, transform=-current, synapse=None)
    nengo.Connection(cells.neurons, rates, transform=step_duration / MAX_BURST_SIZE, synapse=None)
    return cells, rates
