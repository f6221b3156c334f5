import nengo
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nengo_rl import ExactLIF
from nengo_rl.backends.neurons import BernoulliSpiking

from helpers import add_sequence, simulate


def create_population(neuron_type, currents, duration=1.0):
    currents = np.atleast_2d(currents)
    count = currents.shape[1]
    with nengo.Network(seed=0) as network:
        ensemble = nengo.Ensemble(count, 1, neuron_type=neuron_type, gain=np.ones(count), bias=np.zeros(count), seed=1)
        nengo.Connection(add_sequence(currents, duration), ensemble.neurons, synapse=None)
        nengo.Probe(ensemble.neurons)
    return network


@given(dt=st.sampled_from([0.0005, 0.001, 0.05, 0.5]), tau_rc=st.floats(0.005, 0.05), tau_ref=st.floats(0, 0.005))
def test_exact_lif_fires_at_the_closed_form_rate(dt, tau_rc, tau_ref):
    currents, duration = np.array([-2, 0.99, 1.05, 2, 5, 30]), 4
    (output,) = simulate(create_population(ExactLIF(tau_rc, tau_ref), currents), round(duration / dt), dt=dt)
    expected = np.append([0, 0], 1 / (tau_ref + tau_rc * np.log(currents[2:] / (currents[2:] - 1))))
    np.testing.assert_allclose(output.mean(axis=0), expected, atol=1 / duration, rtol=1e-4)


@pytest.mark.parametrize("dt", [0.0001, 0.05])
def test_exact_lif_counts_the_spikes_of_nengo_lif_at_a_small_dt(dt):
    currents = np.random.default_rng(0).uniform(-3, 12, (10, 40))

    def count_spikes(neuron_type, simulator_dt, **options):
        (output,) = simulate(
            create_population(neuron_type, currents, 0.05), round(0.5 / simulator_dt), dt=simulator_dt, **options
        )
        return (output.reshape(10, -1, 40).sum(axis=1) * simulator_dt).round()

    expected = count_spikes(nengo.LIF(), 0.0001, simulator_type=nengo.Simulator)
    assert expected.max() > 5
    assert np.mean(count_spikes(ExactLIF(), dt) == expected) > 0.99


def test_bernoulli_neurons_spike_once_per_cycle_at_their_phase():
    (output,) = simulate(create_population(BernoulliSpiking(0.004, 0.6), [0, 0.3, 1]), 8000)
    probabilities = output.reshape(-1, 4, 3).mean(axis=0) * 0.001
    np.testing.assert_allclose(probabilities[2], [0, 0.3, 1], atol=0.03)
    assert not probabilities[[0, 1, 3]].any()
