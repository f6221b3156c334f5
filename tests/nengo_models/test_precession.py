import nengo
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import nengo_rl
from nengo_rl.backends.theta_neurons import GatedLIF, ThetaLIF
from nengo_rl.benchmarks.reports.phase_precession import measure_precession, record_spikes
from nengo_rl.benchmarks.reproduce import select_runs
from nengo_rl.figures import fit_phase_precession
from nengo_rl.hippocampus.populations import create_population

from helpers import PONG, add_sequence, assert_matches_reference, simulate


@given(cycles=st.floats(0.1, 0.9), sign=st.sampled_from([-1, 1]), offset=st.floats(1, 359), scale=st.floats(1e-3, 1e3))
def test_fit_recovers_a_line_that_wraps(cycles, sign, offset, scale):
    positions, slope = scale * np.linspace(1, 2, 30), sign * 360 * cycles / scale
    fit = fit_phase_precession(positions, (offset + slope * positions) % 360)
    np.testing.assert_allclose(fit, [sign, slope, offset, 360 * cycles], rtol=1e-3)


def test_correlation_of_a_line_with_symmetric_residuals_has_its_closed_form():
    # For residuals of +-e, the correlation is -sqrt(S / (S + C tan(e)^2)), with S and C the sums of the squared
    # sines and cosines of the line's phases about their mean: 1 + 1/2 + 0 + 1/2 + 1 = 3, and 2.
    positions = np.repeat(np.arange(5), 2)
    fit = fit_phase_precession(positions, 20 - 45 * positions + np.tile([30, -30], 5), max_cycles=1)
    np.testing.assert_allclose(fit, [-np.sqrt(3 / (3 + 2 / 3)), -45, 20, 180], rtol=1e-5)
    assert np.isnan(fit_phase_precession([0, 1, 2], [90, 90, 90], max_cycles=1).correlation)


@pytest.mark.parametrize(
    ("positions", "phases", "message"),
    [([0, 1, 2], [0, 1], "one length"), ([0, 0, 1], [0, 1, 2], "3 different"), ([0, 1, 2], [0, np.nan, 2], "finite")],
)
def test_fit_refuses_unusable_spikes(positions, phases, message):
    with pytest.raises(ValueError, match=message):
        fit_phase_precession(positions, phases)


def integrate_first_spikes(currents, cycle_count):
    """Return the phases of stock LIF neurons under the same inhibition, at 2,000 time steps per cycle."""
    neuron_type, phases = nengo.LIF(tau_rc=0.2, tau_ref=10, min_voltage=-100), np.zeros((cycle_count, len(currents[0])))
    voltage, output = np.zeros((2, phases.shape[1]))
    for cycle, current in enumerate(currents):
        refractory_time = np.zeros(len(current))
        for time in (np.arange(2000) + 0.5) / 2000:
            neuron_type.step(1 / 2000, current - 4 * np.exp(-time / 0.4), output, voltage, refractory_time)
            phases[cycle, output > 0] = time
    return phases


@pytest.mark.parametrize("period", [1, 125])
def test_spike_phases_are_those_of_stock_lif_neurons_and_select_the_relays(period):
    positions, centers, dt = [-1.5, -0.5, 0.5], np.linspace(-2, 2, 9)[:, None], 0.125 / period
    inputs = np.abs(np.c_[positions] - centers.T) <= 1
    with nengo.Network(seed=0) as network:
        theta = nengo_rl.ThetaPrecession(
            centers, current_distance=1, heading_count=1, precession="emergent", ramp_noise=0, phase_count=3
        )
        nengo.Connection(add_sequence(np.c_[positions, [1] * 3], 0.125), theta.stimulus, synapse=None)
        nengo.Connection(add_sequence(inputs, 0.125), theta.input, synapse=None)
        for target in (theta.cells.spike_phases, theta.neurons):
            nengo.Probe(target)
    phases, relays = (x.reshape(3, period, -1).sum(axis=1) for x in simulate(network, 3 * period, dt=dt))
    expected = integrate_first_spikes(inputs * 2.15 * (7 / 2.15) ** ((np.c_[positions] - centers.T + 1) / 2), 3)
    np.testing.assert_array_equal(expected > 0, inputs)
    np.testing.assert_allclose(phases, expected, atol=1e-3)
    is_selected = np.floor(4 * expected)[:, None] == np.arange(3)[:, None]
    weights = inputs * np.exp(-1 - 4 * (5 / 8 - expected))
    np.testing.assert_allclose(dt * relays.reshape(3, 3, -1), is_selected * weights[:, None], rtol=3e-3)


def test_rates_of_the_theta_neuron_types_equal_their_simulated_ones():
    currents = np.array([0.5, 1.3, 1.7, 3, 8, 100])
    with nengo.Network(seed=0) as network:
        for index, neuron_type in enumerate((ThetaLIF(0.125, 0.025, 4), GatedLIF(0.125, 0.75, 0.02, 0.004))):
            ensemble = create_population(6, neuron_type, str(index), bias=1)
            nengo.Connection(nengo.Node(currents - 1), ensemble.neurons, synapse=None)
            nengo.Probe(ensemble.neurons)
    for ensemble, spikes in zip(network.ensembles, simulate(network, 125), strict=True):
        expected = ensemble.neuron_type.rates(currents[None], np.ones(6), np.zeros(6))[0]
        assert expected[0] == 0 < expected[-1]
        np.testing.assert_allclose(spikes.mean(axis=0), expected, rtol=1e-5)
    assert not spikes[:93].any()


@pytest.mark.parametrize("run", select_runs("phase-precession", is_quick=True), ids=lambda run: run.label)
def test_recorded_phase_falls_across_the_field_only_with_the_ramp(run):
    with nengo_rl.Agent(config=run.config, seed=0) as agent:
        measures = measure_precession(record_spikes(agent))
    assert measures["shuffled_magnitude"] < 0.15
    if run.config.ramp_noise == 1:
        assert abs(measures["correlation"]) < 0.15
    else:
        assert measures["correlation"] < -0.4
        assert measures["phase_range"] > 180


@pytest.mark.parametrize("phase_decay", [0.0, 1.0])
def test_encoder_rates_at_rest_equal_the_simulated_means(phase_decay):
    with nengo.Network(seed=0) as network:
        encoder = nengo_rl.PlaceCellEncoder(
            spaces.Box(-2.5, 2.5, (1,)), precession="emergent", ramp_noise=0.5, phase_decay=phase_decay
        )
        nengo.Probe(encoder.neurons)
    assert encoder.neuron_type.spiking == (phase_decay == 0)
    (rates,) = simulate(network, 3000, dt=0.05)
    np.testing.assert_allclose(encoder.compute_rates([[0.0]])[0], rates.mean(axis=0), rtol=0.02)


@pytest.mark.parametrize("period", [1, 125])
def test_interneurons_set_the_threshold_of_the_lif_classifiers(period):
    spikes, dt = np.repeat([[1, 0, 0], [1, 1, 1], [0, 0.3, 1]], 2, axis=0), 0.125 / period
    with nengo.Network(seed=0) as network:
        source = create_population(3, nengo.RectifiedLinear(), "source")
        rates = np.pad(spikes[:, None] / dt, [(0, 0), (0, period - 1), (0, 0)]).reshape(-1, 3)
        nengo.Connection(add_sequence(rates, dt), source.neurons, synapse=None)
        pfc = nengo_rl.QSwitchEnsemble(source.neurons, 4, extent=1, pfc_neurons="lif", inverse_temperature=50)
        for target in (pfc.inhibition, pfc.target, pfc.neurons):
            nengo.Probe(target)
    inhibition, targets, outputs = (x.reshape(6, period, -1) for x in simulate(network, 6 * period, dt=dt))
    np.testing.assert_allclose(inhibition[:, -1, 0], 50 * spikes.sum(axis=1), atol=0.13)
    # The initial weights are 1.03, 1.01, 0.99 and 0.97, so the first two cells exceed the inhibition.
    np.testing.assert_array_equal(dt * outputs.sum(axis=1) > 3.5, [[1, 1, 0, 0]] * 6)
    np.testing.assert_allclose(targets[:, -1], 0.5)


def test_spiking_stqn_matches_the_reference_simulator():
    with nengo.Network(seed=0) as network:
        stqn = nengo_rl.STQN(
            nengo_rl.GymnasiumNetwork(PONG, step_duration=0.125), nengo_rl.STQNConfig(preset="spiking")
        )
        for target in (stqn.theta.cells.spike_phases, stqn.pfc.q_values, stqn.pfc.inhibition):
            nengo.Probe(target)
    assert_matches_reference(network, 100, 0.01, dt=0.125)


def test_spiking_stqn_learns_and_survives_a_checkpoint_and_needs_its_interneurons(tmp_path):
    agent = nengo_rl.Agent(PONG, model="stqn", preset="spiking")
    agent.train(100_000)
    hits, misses = (agent.history.columns[name][-3:].sum() for name in ("hits", "misses"))
    assert hits / (hits + misses) > 0.7  # Without phase tuning, it stays below 0.6.
    agent.save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match="trained with pfc_neurons='lif'"):
        nengo_rl.Agent.load(tmp_path / "agent.npz", pfc_neurons="bernoulli")
    loaded = nengo_rl.Agent.load(tmp_path / "agent.npz")
    np.testing.assert_array_equal(loaded.state["weights"], agent.state["weights"])
    targets = ["stqn.theta.cells.neurons.spike_times", "stqn.pfc.neurons.spike_times", "stqn.pfc.spiked"]
    with loaded.lesion("stqn.pfc.interneurons", fraction=1.0):
        recording = loaded.record(targets, 1)
    place_phases, pfc_phases = (recording[target][0]["time"] / 0.125 % 1 for target in targets[:2])
    assert place_phases.max() < 0.75 <= pfc_phases.min()
    assert recording["stqn.pfc.spiked"][0].all()


def test_settings_without_effect_and_unknown_choices_are_refused():
    with pytest.raises(ValueError, match="phase_count=4 has no effect with precession='assigned'"):
        nengo_rl.STQNConfig(phase_count=4)
    with pytest.raises(ValueError, match=r"ramp_noise=0\.5 has no effect with precession='assigned'"):
        nengo_rl.PlaceCellEncoder(spaces.Box(0, 1, (1,)), ramp_noise=0.5)
    with pytest.raises(ValueError, match="precession must be one of 'assigned', 'emergent', got 'ramp'"):
        nengo_rl.ThetaPrecession(np.zeros((1, 2)), precession="ramp")
    with pytest.raises(ValueError, match="heading_count times phase_count"):
        nengo_rl.ThetaPrecession(np.zeros((1, 2)), precession="emergent", phase_count=9)
