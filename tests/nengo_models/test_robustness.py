"""The default agent under reward offsets, sparse rewards and outliers in the observation."""

import gymnasium as gym
import nengo
import numpy as np
import pytest

import nengo_rl
from nengo_rl.figures.slices import compute_readout

from environments import SamplingEnv
from helpers import ROOT, add_sequence, simulate

DIRECTIONS = np.exp(0.25j * np.pi * np.arange(8))


class DiskEnv(gym.Env):
    """A point in the unit disk that starts near the boundary and moves in eight directions."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,), np.float64), gym.spaces.Discrete(8)

    def __init__(self, compute_reward, step_limit):
        self.compute_reward, self.step_limit = compute_reward, step_limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.step_count = 0.9 * 1j ** self.np_random.integers(4), 0
        return np.array([self.position.real, self.position.imag]), {}

    def step(self, action):
        position = self.position + 0.08 * DIRECTIONS[action]
        self.position, self.step_count = position / max(1, abs(position)), self.step_count + 1
        observation = np.array([self.position.real, self.position.imag])
        return observation, *self.compute_reward(self.position), self.step_count == self.step_limit, {}


@pytest.mark.parametrize("offset", [-1e5, -10, 10, 1000])
def test_reward_offset_does_not_matter_without_termination(offset):
    """A random policy scores about -40, and the shortest path to the center -5."""
    agent = nengo_rl.Agent(DiskEnv(lambda position: (offset - abs(position), False), 50))
    assert agent.train(5000).mean_return - 50 * offset > -16


def test_sparse_reward_does_not_freeze_the_policy():
    def compute_reward(position):
        is_found = bool(abs(position - (0.4 + 0.4j)) < 0.12)
        return float(is_found), is_found

    for seed in range(12):
        agent = nengo_rl.Agent(DiskEnv(compute_reward, 300), seed=seed, max_episodes=60)
        assert agent.train().columns["length"][-10:].mean() < 40, seed


def record_baseline(rewards, terminal_index=None):
    """Return the rows [baseline, retention, error floor]."""
    feedback = np.column_stack([rewards, np.arange(len(rewards)) == terminal_index, np.ones(len(rewards))])
    with nengo.Network(seed=0) as network:
        agent = nengo_rl.ActorCritic(nengo.Ensemble(5, 1).neurons, gym.spaces.Discrete(2))
        nengo.Connection(add_sequence(feedback, 0.05), agent.feedback, synapse=None)
        nengo.Probe(agent.reward_baseline)
    return simulate(network, len(rewards), dt=0.05)[0]


def test_baseline_is_the_mean_reward_until_the_first_termination():
    baselines = record_baseline([4, 6, 8, 2, 7, 7], terminal_index=4)[:, 0]
    np.testing.assert_allclose(baselines, [4, 5, 6, 5, 0, 0], rtol=1e-6)


@pytest.mark.parametrize(("terminal_index", "expected"), [(None, [1, 1, 1, 0, 1, 1]), (3, [1] * 6)])
def test_constant_cost_is_kept_and_its_weights_are_cleared_if_it_was_an_offset(terminal_index, expected):
    baselines, retentions, _ = record_baseline([-10, -10, -10, -9, -10, -9], terminal_index).T
    assert baselines[:3].tolist() == [0, 0, 0]
    assert retentions.tolist() == expected


def test_error_floor_grows_with_the_steps_since_a_reward():
    floors = record_baseline([0, 200] + [0] * 400 + [200], terminal_index=1)[:, 2]
    np.testing.assert_allclose(floors[[0, 1, 101, 401, 402]], [0, 0, 10, 30, 0], rtol=1e-4)


def test_value_includes_the_baseline():
    rng = np.random.default_rng(0)
    env = gym.wrappers.TransformReward(SamplingEnv(), lambda _: rng.normal(-50))
    agent = nengo_rl.Agent(env, neuron_count=400, sparsity=0.2, discount=0.9, critic_rate=0.01)
    agent.train(3000)
    assert compute_readout(agent, np.zeros((1, 1)))[0] == pytest.approx(-500, abs=2)


def test_version_2_critic_is_not_centered_when_training_continues():
    agent = nengo_rl.Agent.load(ROOT / "tests/fixtures/actor_critic_version_2.npz")
    weights, episode_count = agent.state["weights"], len(agent.history)
    agent.train(20)
    assert len(agent.history) == episode_count
    assert agent.state["is_reward_absolute"] == 1
    assert np.corrcoef(weights.ravel(), agent.state["weights"].ravel())[0, 1] > 0.99


def scale_observations(observations):
    with nengo.Network() as network:
        encoder = nengo_rl.RawEncoder(observations.shape[1], neuron_count=5)
        nengo.Connection(add_sequence(observations, 0.05), encoder.input, synapse=None)
        nengo.Probe(encoder.scaled)
    return simulate(network, len(observations), dt=0.05)[0]


@pytest.mark.parametrize("magnitude", [30, -99, 1e4, 1e25])
def test_rare_outliers_neither_ruin_nor_replace_the_calibration(magnitude):
    """The columns have their first outlier at different steps, the very first included."""
    clean = np.random.default_rng(0).normal(size=(14_000, 6))
    is_outlier = np.arange(len(clean))[:, None] % 500 == [0, 1, 2, 15, 16, 499]
    scores = scale_observations(np.where(is_outlier, magnitude, clean))
    for column in range(6):
        rows = ~is_outlier[:, column] & (np.arange(len(clean)) >= 2000)
        slope, intercept = np.polyfit(clean[rows, column], scores[rows, column], 1)
        assert (slope, intercept) == pytest.approx((1, 0), abs=0.2)
        np.testing.assert_allclose(scores[rows, column], slope * clean[rows, column] + intercept, atol=1e-3)


@pytest.mark.parametrize("magnitude", [0, 1e3, 1e12])
def test_variable_that_is_constant_except_for_outliers_is_calibrated_once_it_varies(magnitude):
    clean = np.random.default_rng(0).normal(size=(14_000, 6))
    steps = np.arange(len(clean))[:, None]
    is_outlier = steps % 500 == 7
    observations = np.where(is_outlier, magnitude, clean * (steps >= [0, 10, 100, 1500, 3000, 11_000]))
    scores = scale_observations(observations)[-400:]
    np.testing.assert_allclose(scores.std(axis=0), clean[-400:].std(axis=0), rtol=0.2)
