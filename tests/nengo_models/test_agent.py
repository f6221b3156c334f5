import gymnasium as gym
import numpy as np
import pytest

import nengo_rl
from nengo_rl import Agent

from environments import LateCueEnv, SamplingEnv


def test_default_solves_cartpole_and_predicts_a_balancing_action():
    agent = Agent("CartPole-v1", stop_when_solved=True)
    history = agent.train(30_000)
    assert agent.solved_at_step == agent.step_count == history[-1].step == history.returns.sum()
    assert agent.evaluate(3, deterministic=True).mean() > 400
    assert [agent.predict([0, 0, angle, 10 * angle], deterministic=True) for angle in (-0.05, 0.05)] == [0, 1]


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "thesis"},
        {"encoder": "ssp", "neuron_count": 1000},
        *(
            {"neuron_type": name, "dt": 0.001, "neuron_count": 600}
            for name in ("LIF", "LIFRate", "RectifiedLinear", "SpikingRectifiedLinear")
        ),
    ],
    ids=str,
)
def test_variants_learn_cartpole(settings):
    assert Agent("CartPole-v1", **settings).train(5000).returns[-10:].mean() > 70


def test_gaussian_policy_learns_pendulum():
    assert Agent("Pendulum-v1").train(25_000).mean_return > -400


@pytest.mark.parametrize(("step_count", "expected"), [(800, 1 / 3), (5000, 0.2)])
def test_gaussian_noise_decays_with_learning_only_and_is_saved(tmp_path, step_count, expected):
    def create_environment():
        return SamplingEnv(action_space=gym.spaces.Box(-1, 1, (50,)))

    agent = Agent(create_environment, neuron_count=48, actor_rate=0, noise_decay_steps=100)
    agent.train(step_count)
    agent.save(tmp_path / "agent.npz")
    loaded = Agent.load(tmp_path / "agent.npz", create_environment)
    assert np.std([loaded.predict(0) for _ in range(200)]) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_default_finds_the_goal_of_cliff_walking(seed):
    assert Agent("CliffWalking-v1", seed=seed).train(8000).mean_return > -25


@pytest.mark.parametrize("backend", ["jax", "nengo"])
def test_prediction_follows_further_training(backend):
    agent = Agent("CartPole-v1", backend=backend, neuron_count=480)
    observations = [[0, 0, angle, 10 * angle] for angle in (-0.05, 0.05)]
    assert [agent.predict(observation, deterministic=True) for observation in observations] == [0, 0]
    agent.train(2000)
    assert [agent.predict(observation, deterministic=True) for observation in observations] == [0, 1]


def test_prediction_samples_unless_deterministic():
    agent = Agent("CartPole-v1")
    assert {agent.predict(np.zeros(4)) for _ in range(30)} == {0, 1}
    assert len({agent.predict(np.zeros(4), deterministic=True) for _ in range(30)}) == 1


@pytest.mark.parametrize(
    "env", ["CartPole-v1", gym.make("CartPole-v1"), lambda: gym.make("CartPole-v1")], ids=["id", "instance", "factory"]
)
def test_split_training_with_evaluation_between_equals_one_call(env):
    expected, agent = Agent("CartPole-v1"), Agent(env)
    expected.train(1500)
    for step_count in (1, 700, 0, 799):
        agent.train(step_count)
        np.testing.assert_array_equal(agent.evaluate(2), agent.evaluate(2))
        agent.predict(np.ones(4))
    np.testing.assert_array_equal(agent.history.steps, expected.history.steps)
    np.testing.assert_array_equal(agent.state["weights"], expected.state["weights"])


def test_callback_receives_each_episode_and_can_stop():
    episodes, agent = [], Agent("CartPole-v1")
    history = agent.train(10_000, lambda episode: episodes.append(episode) or episode.number == 5)
    assert episodes == [history[index] for index in range(5)]
    assert agent.step_count == episodes[-1].step


def train_wrapped(wrapper, *arguments):
    agent = Agent(lambda: wrapper(gym.make("CartPole-v1"), *arguments))
    agent.train(4000)
    return agent


def test_reused_observation_buffer_gives_the_same_weights():
    buffer = np.zeros(4, np.float32)
    reusing = train_wrapped(
        gym.wrappers.TransformObservation, lambda observation: np.positive(observation, out=buffer), None
    )
    np.testing.assert_array_equal(reusing.state["weights"], train_wrapped(gym.Wrapper).state["weights"])


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_reward_scale_does_not_change_learning(factor):
    lengths = train_wrapped(gym.wrappers.TransformReward, lambda reward: reward * factor).history.columns["length"]
    np.testing.assert_array_equal(lengths[:10], train_wrapped(gym.Wrapper).history.columns["length"][:10])
    assert lengths[-5:].mean() > 150


@pytest.mark.parametrize("bound", [np.inf, float(np.finfo(np.float32).max)])
def test_offsets_and_units_do_not_change_learning(bound):
    units, offsets = np.array([1e-20, 1e20, 1, 1e-3]), np.array([0, 0, 1e9, -300])
    space = gym.spaces.Box(-bound, bound, (4,), np.float64)
    assert (
        train_wrapped(gym.wrappers.TransformObservation, lambda x: x * units + offsets, space)
        .history.returns[-5:]
        .mean()
        > 150
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_dimension_that_varies_only_after_calibration_is_used(unit):
    assert Agent(LateCueEnv(unit), discount=0.5).train(9000).mean_return > 85


def test_endless_episode_keeps_its_weights_and_evaluation_ends(monkeypatch, tmp_path):
    monkeypatch.setattr("nengo_rl.runtime.training.MAX_REPEATED_STEPS", 100)
    monkeypatch.setattr("nengo_rl.runtime.inference.MAX_EVALUATION_STEPS", 50)
    agent = Agent(SamplingEnv(length=None), neuron_count=100)
    agent.train(500)
    agent.save(tmp_path / "agent.npz")
    resumed = Agent.load(tmp_path / "agent.npz", SamplingEnv(length=None))
    resumed.train(10)
    assert len(resumed.env.actions) == 10
    assert resumed.evaluate(2).tolist() == [50, 50]


def test_configuration_defaults_equal_those_of_the_networks():
    network = Agent("CartPole-v1").network
    encoder = nengo_rl.GridCellEncoder(4, seed=network.encoder.seed)
    np.testing.assert_array_equal(encoder.compute_rates(np.ones(4)), network.encoder.compute_rates(np.ones(4)))
    assert network.actor_critic.rule_type == nengo_rl.TraceActorCritic(2)
    assert Agent("CartPole-v1", preset="thesis").network.actor_critic.rule_type == nengo_rl.ThesisActorCritic(2)
