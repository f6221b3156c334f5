import itertools
import runpy

import gymnasium as gym
import nengo
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from nengo.builder import Model
from nengo.exceptions import BuildError

import nengo_rl
from nengo_rl.figures.slices import compute_readout
from nengo_rl.hippocampus.place_cells import count_lattice_points

from helpers import ROOT, add_sequence, simulate

TRACK = "nengo_rl/LinearTrack-v0"


def probe_encoder(space, positions, transitions, dt=0.05, **settings):
    """Return an encoder, and its spike counts and its stimulus in each step."""
    with nengo.Network(seed=0) as network:
        encoder = nengo_rl.PlaceCellEncoder(space, **settings)
        nengo.Connection(add_sequence(positions, 0.05), encoder.input, synapse=None)
        nengo.Connection(add_sequence(np.c_[transitions], 0.05), encoder.is_transition, synapse=None)
        nengo.Probe(encoder.neurons)
        nengo.Probe(encoder.place_cells.input)
    period = round(0.05 / dt)
    rates, stimuli = simulate(network, period * len(positions), dt=dt)
    return encoder, dt * rates.reshape(len(positions), period, -1).sum(axis=1), stimuli[period - 1 :: period]


@given(radius=st.floats(0.71, 10), x=st.floats(20, 21))
def test_slot_count_bounds_the_cells_in_any_interval(radius, x):
    assert np.sum(np.abs(np.arange(41) - x) <= radius) <= count_lattice_points(radius, 1)


@pytest.mark.parametrize(("low", "high"), [([50.0], [250.0]), ([-100.0, 0.02], [100.0, 0.04])])
def test_cells_fire_within_their_radius_in_the_units_of_the_bounds(low, high):
    low, high = np.array(low), np.array(high)
    positions = np.random.default_rng(0).uniform(low, high, (40, len(low)))
    positions[0] = low + (high - low) * [0.3, 0.35][: len(low)]  # On the edge of two fields.
    space = spaces.Box(low, high, dtype=float)
    encoder, counts, _ = probe_encoder(space, positions, np.ones(40), grid_size=10, current_distance=30.0)
    np.testing.assert_allclose(encoder.centers[[0, -1]], [0.95 * low + 0.05 * high, 0.05 * low + 0.95 * high])
    expected = np.linalg.norm((positions[:, None] - encoder.centers) / (high - low), axis=-1) <= 30 / 200 + 1e-9
    np.testing.assert_allclose(counts, expected, atol=1e-6)
    scaled = 5 * (positions - (low + high) / 2) / (high - low)
    np.testing.assert_allclose(encoder.compute_rates(scaled), expected / 0.05)


@pytest.mark.parametrize("dt", [0.05, 0.01])
def test_theta_weights_cells_ahead_most_and_velocity_restarts_with_the_episode(dt):
    positions, transitions = [[6.2], [5.2], [4.2], [99.0]], [1, 1, 1, 0]
    _, counts, stimuli = probe_encoder(
        spaces.Box(0, 10, (1,)), positions, transitions, dt, grid_size=10, current_distance=2.0, phase_decay=1.0
    )
    np.testing.assert_allclose(stimuli, [[1.2, 0], [0.2, -1], [-0.8, -1], [5, 0]], atol=1e-5)
    np.testing.assert_allclose(counts[2], [0, 0, *np.exp([-1, -2, -2, -3]), 0, 0, 0, 0], rtol=1e-5)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Discrete(16), "continuous positions.*Discrete"),
        (spaces.Dict(x=spaces.Box(0, 1, (2,)), cue=spaces.Discrete(2)), r"observation\['cue'\]"),
        (spaces.Box(0, 1, (3,)), "1 or 2 observation variables, got 3"),
        (spaces.Box(-np.inf, np.inf, (2,)), "finite bounds"),
        (spaces.Box(0, np.finfo(np.float32).max, (1,)), "finite bounds"),
        (spaces.Box(5e6, 5e6 + 2, (1,), float), "too far from 0"),
    ],
)
def test_spaces_without_bounded_positions_are_refused(space, message):
    with pytest.raises(ValueError, match=message):
        nengo_rl.PlaceCellEncoder(space)


@pytest.mark.parametrize("settings", [{"neuron_count": 10}, {"neuron_type": "LIF"}, {"observation_scale": [1.0]}])
def test_settings_of_other_encoders_are_refused(settings):
    with pytest.raises(ValueError, match="no effect with encoder='place'"):
        nengo_rl.ActorCriticConfig(encoder="place", **settings)


def test_successors_point_along_the_track_and_survive_a_checkpoint(tmp_path):
    env_kwargs = {"direction": -1, "length_unit": "cm"}
    agent = nengo_rl.Agent(TRACK, encoder="place", successor_rate=0.1, max_episodes=5, env_kwargs=env_kwargs)
    agent.train()
    successors, centers = agent.state["successors"], agent.network.encoder.centers[:, 0]
    offsets = successors @ centers / successors.sum(axis=1) - centers
    assert offsets[3:-1].max() < 0
    assert offsets[3:-1].mean() < -3
    assert successors[0, -3:].sum() < 1e-6  # The reset to the start is no transition.
    rates = agent.network.encoder.compute_rates([[0.0]], agent.state)[0]
    assert rates @ centers / rates.sum() < 97
    assert compute_readout(agent, np.array([[-2.0]]))[0] > compute_readout(agent, np.array([[2.0]]))[0]
    agent.save(tmp_path / "agent.npz")
    np.testing.assert_array_equal(nengo_rl.Agent.load(tmp_path / "agent.npz").state["successors"], successors)


def create_part(name, neurons, step_duration):
    """Return a network's input and output, each of size 1."""
    match name:
        case "GymnasiumNetwork":
            part = nengo_rl.GymnasiumNetwork(TRACK, step_duration=step_duration)
            return part.action, part.reward
        case "PlaceCells":
            part = nengo_rl.PlaceCells(4, dimensions=1, extent=40, step_duration=step_duration)
            return part.input[0], part.neurons[0]
        case "ThetaPrecession":
            part = nengo_rl.ThetaPrecession(np.zeros((1, 2)), step_duration=step_duration)
            return part.input, part.spikes
        case "QSwitchEnsemble":
            part = nengo_rl.QSwitchEnsemble(neurons, 2, step_duration=step_duration)
            return part.trial[0], part.target
    part = nengo_rl.ActorCritic(neurons, gym.spaces.Discrete(2), step_duration=step_duration)
    return part.feedback[0], part.value


PART_NAMES = ("GymnasiumNetwork", "PlaceCells", "ThetaPrecession", "QSwitchEnsemble", "ActorCritic")


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(PART_NAMES, 2)))
def test_connected_networks_with_different_step_durations_are_refused(first, second):
    with nengo.Network(seed=0) as network:
        neurons = nengo.Ensemble(2, 1).neurons
        _, source = create_part(first, neurons, 0.125)
        with nengo.Network():
            target, _ = create_part(second, neurons, 0.05)
        Model(dt=0.025).build(network)  # They are not connected yet.
        relay = nengo.Ensemble(2, 1)
        nengo.Connection(source, relay)
        nengo.Connection(relay, target)
    with pytest.raises(BuildError, match=f"{first} has step_duration=0.125.*{second} with step_duration=0.05"):
        nengo.Simulator(network, dt=0.025, progress_bar=False)


def test_q_switch_example_learns_each_outcome():
    variables = runpy.run_path(str(ROOT / "docs/examples/q_switch.py"))
    errors = np.abs(variables["predictions"] - variables["outcomes"])
    assert errors[0].max() > 0.2
    assert errors[-10:].mean(axis=0).max() < 0.03
