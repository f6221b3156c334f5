import sqlite3
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import nengo_rl
from nengo_rl import Agent

from environments import SamplingEnv
from helpers import mark_extra

NORMALIZERS = ["gymnasium.wrappers:NormalizeObservation", "gymnasium.wrappers:NormalizeReward"]


class Schedule:
    def __init__(self):
        self.counts = {"resets": 0}
        self.log = sqlite3.connect(":memory:")  # It cannot be copied.


class Curriculum(SamplingEnv):
    """The reward is the number of resets so far, which a helper object keeps beside a handle."""

    def __init__(self):
        super().__init__(length=1)
        self.schedule = Schedule()

    def reset(self, **options):
        self.schedule.counts["resets"] += 1
        self.schedule.log.execute("select 1")
        return super().reset(**options)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.schedule.counts["resets"]), *rest

    def close(self):
        self.schedule.log.close()

    def get_checkpoint_state(self):
        return self.schedule.counts

    def set_checkpoint_state(self, state):
        self.schedule.counts = state


gym.register("Curriculum-v0", Curriculum)


def create_closure_environment():
    step_count = 0

    def count_steps():
        nonlocal step_count
        step_count += 1
        return step_count

    env = SamplingEnv(length=1)
    env.step = lambda action: (0, count_steps(), True, False, {})
    return env


@pytest.mark.parametrize(
    "create_source",
    [lambda: "Curriculum-v0", lambda: Curriculum, Curriculum, lambda: create_closure_environment],
    ids=["id", "factory", "instance", "closure"],
)
def test_evaluation_sees_the_training_state_without_changing_it(create_source):
    agent = Agent(create_source(), model="random")
    agent.train(5)
    assert agent.evaluate(2).tolist() == agent.evaluate(2).tolist() == [6, 7]
    assert agent.train(2).returns.tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_users_protocol_makes_resuming_exact(tmp_path):
    agent = Agent("Curriculum-v0", model="random")
    agent.train(5)
    agent.save(tmp_path / "agent.npz")
    loaded = Agent.load(tmp_path / "agent.npz")
    assert loaded.evaluate(1).tolist() == [6]
    assert loaded.train(2).returns.tolist() == [1, 2, 3, 4, 5, 6, 7]


def create_normalized(env_id):
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(gym.make(env_id)))


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "LunarLander-v3", pytest.param("Hopper-v5", marks=mark_extra("mujoco"))]
)
@pytest.mark.parametrize("is_instance", [False, True])
def test_running_statistics_are_evaluated_saved_and_resumed_exactly(tmp_path, env_id, is_instance):
    expected = Agent(env_id, wrappers=NORMALIZERS, neuron_count=96)
    expected.train(333)
    expected_evaluation = expected.evaluate(2)
    expected.train(300)
    agent = Agent(create_normalized(env_id) if is_instance else lambda: create_normalized(env_id), neuron_count=96)
    agent.train(333)
    np.testing.assert_array_equal(agent.evaluate(2), expected_evaluation)
    agent.save(tmp_path / "agent.npz")
    loaded = Agent.load(tmp_path / "agent.npz", create_normalized(env_id))
    np.testing.assert_array_equal(loaded.evaluate(2), expected_evaluation)
    for continued in (agent, loaded):
        np.testing.assert_array_equal(continued.train(300).returns, expected.history.returns)
        np.testing.assert_equal(dict(continued.state), dict(expected.state))
    with pytest.raises(ValueError, match="trained with the wrapper NormalizeObservation"):
        Agent.load(tmp_path / "agent.npz", env_id)


def test_normalized_agent_evaluates_as_it_trained():
    agent = Agent("CartPole-v1", wrappers=NORMALIZERS[:1], stop_when_solved=True)
    agent.train(40_000)
    assert agent.evaluate(5).mean() > 400


class Shaping(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 100, *rest


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeReward, Shaping, lambda env: wrappers.ClipReward(env, 0, 1)])
def test_returns_are_those_before_any_reward_wrapper(wrapper):
    agent = Agent(wrapper(gym.make("MountainCar-v0")), model="random")
    assert set(agent.train(4200).returns) == set(agent.evaluate(2)) == {-200}
    assert agent.solved_at_step is None


def test_repeated_actions_count_every_reward_and_the_agent_learns_from_the_wrapped_one():
    agent = Agent(wrappers.ClipReward(wrappers.RepeatAction(SamplingEnv(length=12, end=(True, False)), 3), 0, 0))
    assert set(agent.train(40).returns) == {12}
    assert not agent.state["weights"][0].any()


def modify_gravity(env):
    env.unwrapped.gravity = 20.0
    return env


@pytest.mark.parametrize(
    "create_source",
    [
        lambda: modify_gravity(gym.make("CartPole-v1")),
        lambda: wrappers.TimeLimit(gym.make("CartPole-v1"), 50),
        lambda: wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5),
        lambda: lambda: gym.make("CartPole-v1"),
    ],
    ids=["modified", "time limit", "wrapped", "factory"],
)
def test_environment_that_no_id_rebuilds_is_never_replaced(tmp_path, create_source):
    Agent(create_source(), model="random").save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match="pass the environment as env"):
        Agent.load(tmp_path / "agent.npz")
    assert Agent.load(tmp_path / "agent.npz", create_source()).step_count == 0
    with pytest.raises(ValueError, match="pass an id and env_kwargs"):
        Agent(create_source(), compile_environment=True)
    with pytest.raises(ValueError, match="pass an id and env_kwargs"):
        nengo_rl.GymnasiumNetwork(create_source(), is_compiled=True)


def test_unwrapped_instance_is_rebuilt_without_a_time_limit(tmp_path):
    Agent(gym.make("CartPole-v1").unwrapped, model="random").save(tmp_path / "agent.npz")
    assert Agent.load(tmp_path / "agent.npz").env.spec.max_episode_steps is None


def test_modification_after_construction_is_noticed(tmp_path):
    agent = Agent("CartPole-v1", model="random")
    modify_gravity(agent.env)
    agent.save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match="pass the environment as env"):
        Agent.load(tmp_path / "agent.npz")


def test_every_stock_environment_keeps_its_id_through_training(tmp_path):
    env_ids = ["Acrobot-v1", "Blackjack-v1", "FrozenLake-v1", "LunarLander-v3", "Pendulum-v1", "BipedalWalker-v3"]
    for env_id in (*env_ids, *(name for name in gym.registry if name.startswith(("nengo_rl/", "Taxi", "Cliff")))):
        env = gym.make(env_id)
        env.reset(seed=0)
        agent = Agent(env, model="random")
        agent.train(400)
        agent.save(tmp_path / "agent.npz")
        assert Agent.load(tmp_path / "agent.npz").config.env_id == env_id


@mark_extra("flax")
@pytest.mark.parametrize("is_compiled", [False, True])
def test_policy_survives_a_change_between_host_and_compiled_environments(tmp_path, is_compiled):
    agent = Agent("Pendulum-v1", compile_environment=is_compiled)
    agent.train(25_000)
    agent.save(tmp_path / "agent.npz")
    loaded = Agent.load(tmp_path / "agent.npz", compile_environment=not is_compiled)
    assert loaded.evaluate(10).mean() > -450
    assert loaded.train(2000).returns[-10:].mean() > -450


class MaskedEnv(SamplingEnv):
    def add_mask(self, info):
        self.mask = self.np_random.permutation(self.template)
        return {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        self.np_random, self.template = np.random.default_rng(seed), np.array([1, 1, 0, 0, 0], np.int8)
        observation, info = super().reset(seed=seed)
        return observation, self.add_mask(info)

    def step(self, action):
        observation, _, *end, info = super().step(action)
        return observation, float(self.mask[action]), *end, self.add_mask(info)


@pytest.mark.parametrize("settings", [{}, {"dt": 0.01}, {"preset": "thesis"}, {"model": "random"}], ids=str)
def test_masked_actions_are_never_taken(settings):
    agent = Agent(MaskedEnv(action_space=gym.spaces.Discrete(5)), **settings)
    assert set(agent.train(200).returns) == set(agent.evaluate(3, deterministic=True)) == {10}
    assert {agent.predict(0, action_mask=[0, 0, 0, 1, 0]) for _ in range(10)} == {3}
    with pytest.raises(ValueError, match=r"action_mask.*each of 5"):
        agent.predict(0, action_mask=[1, 0])


def test_concurrent_predictions_equal_serial_ones():
    agent = Agent("CartPole-v1")
    agent.train(2000)
    observations = np.random.default_rng(0).normal(0, 0.1, (200, 4))

    def predict_action(observation):
        return agent.predict(observation, deterministic=True)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predict_action, observations)) == list(map(predict_action, observations))


def test_outlier_in_the_first_observation_costs_no_precision():
    offsets = iter([1e12])
    agent = Agent(wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x + next(offsets, 0.0), None))
    assert agent.train(4000).returns[-5:].mean() > 150
