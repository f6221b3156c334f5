import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from nengo_rl import Agent, figures
from nengo_rl.figures.slices import compute_readout

from environments import SamplingEnv
from helpers import call_cli, read_summary

WIDE, CONTINUOUS = spaces.Box(-1, 1, (9,)), spaces.Box(-1, 1, (1,))


class ProductEnv(SamplingEnv):
    """Random observations, for which the best action is the product of two variables. No linear policy finds it."""

    def __init__(self, unit=1.0, action_space=CONTINUOUS):
        super().__init__(spaces.Box(-1, 1, (9,)), action_space, length=100)
        self.unit = unit

    def reset(self, **options):
        self.observation, info = super().reset(**options)
        return self.observation, info

    def step(self, action):
        product = self.observation[0] * self.observation[1]
        reward = -((action[0] - product) ** 2) if self.action_space.shape else action == (product > 0)
        self.observation, _, *ending = super().step(action)
        return self.observation, self.unit * float(reward), *ending


gym.register("Product-v0", ProductEnv)
gym.register("WideSampling-v0", SamplingEnv, kwargs={"observation_space": WIDE, "action_space": CONTINUOUS})


@pytest.mark.parametrize(
    ("observation_space", "action_space", "settings", "expected"),
    [
        (WIDE, CONTINUOUS, {}, ("plastic", 0.99)),
        (WIDE, CONTINUOUS, {"discount": 0.995}, ("plastic", 0.995)),
        (WIDE, CONTINUOUS, {"length_scale": 2.0}, ("grid", 0.995)),
        (WIDE, CONTINUOUS, {"rule": "trace"}, ("grid", 0.995)),
        (WIDE, spaces.Discrete(2), {}, ("grid", 0.995)),
        (spaces.Box(-1, 1, (8,)), CONTINUOUS, {}, ("grid", 0.995)),
    ],
)
def test_default_encoder_follows_the_spaces_and_the_settings(observation_space, action_space, settings, expected):
    config = Agent(SamplingEnv(observation_space, action_space), **settings).config
    assert (config.encoder, config.discount) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"annealing_steps": 5.0}, "annealing_steps=5.0 has no effect with encoder='grid'"),
        ({"encoder": "plastic", "rule": "thesis"}, "rule='thesis' has no effect with encoder='plastic'"),
        ({"encoder": "plastic", "neuron_count": 7}, "neuron_count must be even"),
        ({"encoder": "plastic", "model": "circuit"}, "its is_fixed is false"),
    ],
)
def test_invalid_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Agent("CartPole-v1", **settings)


def test_stored_runs_keep_their_encoder(tmp_path):
    experiment, run = tmp_path / "experiment.toml", tmp_path / "runs/WideSampling-v0/actor-critic/seed-0"
    call_cli("train", "WideSampling-v0", "--encoder", "grid", "--max-steps", 20, "--output-directory", run)
    experiment.write_text('environments = ["WideSampling-v0"]\nseeds = [0]\nsettings = { max_steps = 20 }')
    summary = read_summary(run)
    call_cli("benchmark", experiment, "--output-directory", tmp_path / "runs")
    assert read_summary(run) == summary
    call_cli("train", "--resume", "--max-steps", 30, "--output-directory", run)
    assert Agent.load(run).config.encoder == "grid"


@pytest.fixture(scope="module")
def agent():
    with Agent("Product-v0", seed=1, discount=0) as agent:
        agent.train(15_000)
        yield agent


def test_input_weights_turn_to_the_relevant_variables(agent):
    # The best linear policy has a squared error of 1/9.
    assert -agent.evaluate(3, deterministic=True).mean() / 100 < 1 / 18
    state, initial = dict(agent.state), Agent("Product-v0", seed=1).state
    assert np.exp(state["width_weights"]) < 0.45
    changes = np.linalg.norm(state["actor_input_weights"] - initial["actor_input_weights"], axis=0)
    assert changes[:2].min() > changes[2:9].max()


def test_checkpoint_continues_exactly(agent, tmp_path):
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent")
    assert loaded.config == agent.config
    np.testing.assert_array_equal(loaded.train(150).returns, agent.train(150).returns)
    for name, value in agent.state.items():
        np.testing.assert_array_equal(loaded.state[name], value)


def test_recording_and_figures_agree_and_a_lesion_removes_the_policy(agent):
    recording = agent.record(["encoder.neurons", "encoder.scaled", "actor_critic.policy"], 1)
    scaled, policy = (np.concatenate(recording[name]) for name in ("encoder.scaled", "actor_critic.policy"))
    np.testing.assert_allclose(compute_readout(agent, scaled)[1], policy.clip(-1, 1), atol=0.12)
    assert policy.std() > 0.2
    figures.plot_firing_field(agent, 300)
    with agent.lesion("encoder.neurons", indices=range(256, 512)):
        assert np.concatenate(agent.record("actor_critic.policy", 1)["actor_critic.policy"]).std() < 1e-6


def test_reward_unit_does_not_matter():
    small, large = (Agent(ProductEnv(unit), neuron_type="LIFRate") for unit in (2.0**-20, 2.0**20))
    np.testing.assert_allclose(small.train(200).returns * 2.0**40, large.train(200).returns, rtol=1e-3)


def test_discrete_actions_are_learned():
    agent = Agent(ProductEnv(action_space=spaces.Discrete(2)), encoder="plastic", discount=0)
    assert agent.train(15_000).returns[-5:].mean() > 85
