import gymnasium as gym
import nengo
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nengo_rl
from nengo_rl.figures.spikes import compute_spike_phases
from nengo_rl.hippocampus.place_cells import count_lattice_points, create_grid
from nengo_rl.hippocampus.q_switch import count_votes
from nengo_rl.hippocampus.theta import CURRENT, FUTURE, PAST

from helpers import PONG, add_sequence, assert_matches_reference, simulate


def wire_stqn(env=PONG, **settings):
    with nengo.Network(seed=0) as network:
        network.environment = nengo_rl.GymnasiumNetwork(env, step_duration=0.125)
        network.stqn = nengo_rl.STQN(network.environment, nengo_rl.STQNConfig(**settings))
    return network


@given(seed=st.integers(0, 10_000))
def test_cumulative_vote_equals_the_papers_argmax(seed):
    rng = np.random.default_rng(seed)
    rates, centers, points = rng.random(16), np.arange(16), np.arange(17) - 0.5
    spikes, confidence = rng.random(16) < rates, np.abs(rates - 0.5)
    probabilities = 0.5 + np.where((points[:, None] >= centers) == spikes, confidence, -confidence)
    target = count_votes(np.concatenate([spikes, confidence]), points.astype(np.float32))["output"][0]
    assert target == points[probabilities.sum(axis=1).argmax()]


@given(radius=st.floats(0.71, 5), x=st.floats(10, 11), y=st.floats(10, 11))
def test_slot_count_bounds_the_cells_in_any_disc(radius, x, y):
    assert np.sum(np.linalg.norm(create_grid(21, 21) - [x, y], axis=1) <= radius) <= count_lattice_points(radius)


def test_cells_ahead_are_future_and_spikes_carry_their_effective_weight():
    with nengo.Network(seed=0) as network:
        theta = nengo_rl.ThetaPrecession(np.array([[60, 90], [105, 100], [140, 110]]), heading_count=4)
        nengo.Connection(nengo.Node([100, 100, 4, 4 / np.tan(np.radians(67.5))]), theta.stimulus, synapse=None)
        nengo.Connection(nengo.Node([8, 8, 8]), theta.input, synapse=None)
        nengo.Probe(theta.phases)
        nengo.Probe(theta.neurons)
    phases, relays = simulate(network, 2000, dt=0.125)
    assert phases[0].tolist() == [PAST, CURRENT, FUTURE]
    # A heading of 67.5 degrees lies a quarter of the way from the copy at 45 to that at 135.
    np.testing.assert_allclose(
        relays.mean(axis=0).reshape(4, 3) * 0.125 / np.exp([-3, -2, -1]),
        np.outer([0.75, 0.25, 0, 0], np.ones(3)),
        atol=0.04,
    )


def test_spike_phase_falls_as_the_ball_crosses_a_field():
    crossing = [[x, 80, 6, 0] for x in range(0, 160, 6)]
    with nengo.Network(seed=0) as network:
        cells = nengo_rl.PlaceCells(
            12, extent=160, update_distance=24, current_distance=14, successor_rate=0.2, successor_discount=0.9
        )
        theta = nengo_rl.ThetaPrecession(cells.centers, heading_count=1)
        stimulus = add_sequence(crossing, 0.125)
        for pre, post in ((stimulus, cells.input), (stimulus, theta.stimulus), (cells.output, theta.input)):
            nengo.Connection(pre, post, synapse=None)
        nengo.Probe(theta.spikes)
        nengo.Probe(theta.stimulus)
    spikes, positions = simulate(network, 4 * 125 * len(crossing))
    distances, phases = compute_spike_phases(
        np.arange(1, len(spikes) + 1) * 0.001, spikes, positions, cells.centers, 0.125
    )
    assert set(phases // 90) == {0, 1, 2}
    assert np.corrcoef(distances, phases)[0, 1] < -0.6


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_compiled_simulator_matches_the_reference(preset):
    with wire_stqn(preset=preset) as network:
        nengo.Probe(network.stqn.pfc.target)
        nengo.Probe(network.stqn.pfc.rates)
        nengo.Probe(network.stqn.place_cells.rates)
    assert_matches_reference(network, 250, 0.01, dt=0.125)


def test_model_reads_only_the_observation_and_the_reward():
    class PlaybackEnv(gym.Env):
        def __init__(self, observations, rewards):
            pong = gym.make(PONG)
            self.observation_space, self.action_space = pong.observation_space, pong.action_space
            self.frames = zip(observations, rewards[:, 0], strict=True)

        def reset(self, *, seed=None, options=None):
            return next(self.frames)[0], {}

        def step(self, action):
            return *next(self.frames), False, False, {}

    def record_game(env):
        with wire_stqn(env) as network:
            for node in (
                network.stqn.pfc.q_values,
                network.stqn.action,
                network.environment.observation,
                network.environment.reward,
            ):
                nengo.Probe(node)
        return simulate(network, 1000, dt=0.125)

    expected = record_game(PONG)
    for actual, reference in zip(record_game(PlaybackEnv(*expected[2:])), expected, strict=True):
        np.testing.assert_array_equal(actual, reference)


def test_measures_equal_their_definitions():
    with wire_stqn() as network:
        stqn, environment = network.stqn, network.environment
        for node in (environment.observation, environment.reward, stqn.pfc.target, stqn.pfc.spiked, stqn.measures):
            nengo.Probe(node)
    observations, rewards, targets, spiked, totals = simulate(network, 1500, dt=0.125)
    expected, start = np.zeros(6), 0
    for t, (x, y, *_) in enumerate(observations[:-1]):
        start = t if rewards[t] else start
        if x == 304:
            is_miss = int(rewards[t + 1, 0] < 0)
            approach = max([start, *np.flatnonzero(observations[:t, 2] <= 0) + 1])
            expected[[is_miss, 3 + is_miss, 5]] += (
                1,
                np.abs(targets[approach : t + 1] - y).mean(),
                np.mean(spiked[start : t + 1] == (y >= stqn.pfc.centers)),
            )
            start = t + 1
    expected[2] = np.count_nonzero(rewards)
    assert expected.all()
    np.testing.assert_allclose(totals[-1], expected, rtol=1e-4)


def test_default_learns_to_win_and_evaluation_is_not_plastic():
    agent = nengo_rl.Agent("nengo_rl/PongLowEasy-v0", model="stqn")
    agent.train(100_000)
    assert agent.evaluate(2).mean() > 8
    runner = agent._inference._runners["evaluation", False][0]
    for name in ("successors", "weights"):
        np.testing.assert_array_equal(runner.get_state()[name], agent.state[name])
    assert sum(array.size for array in runner.simulator.execution.state) < agent.state["weights"].size


def test_millisecond_steps_learn_the_same_successors():
    agents = [
        nengo_rl.Agent(PONG, model="stqn", dt=dt, grid_size=12, update_distance=20, current_distance=25)
        for dt in (0.125, 0.001)
    ]
    for agent in agents:
        agent.train(40)
    assert np.abs(agents[0].state["successors"] - np.eye(144)).max() > 0.005
    np.testing.assert_allclose(agents[1].state["successors"], agents[0].state["successors"], atol=1e-6)


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [("CartPole-v1", {}, "plays only.*Pong"), (PONG, {"update_distance": 5}, "0.71 grid spacings")],
)
def test_unplayable_configurations_are_refused(env_id, settings, message):
    with pytest.raises(ValueError, match=message):
        nengo_rl.Agent(env_id, model="stqn", **settings)
