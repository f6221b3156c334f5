import json

import gymnasium as gym
import numpy as np
import pytest

from nengo_rl import Agent
from nengo_rl.agent import DivergenceError

from environments import SamplingEnv
from helpers import PONG, ROOT, mark_extra


@pytest.mark.parametrize(
    ("env_id", "settings"), [("CartPole-v1", {}), ("CartPole-v1", {"dt": 0.01}), (PONG, {"model": "stqn"})]
)
def test_loaded_agent_continues_exactly(tmp_path, env_id, settings):
    agent = Agent(env_id, seed=7, **settings)
    agent.train(3333)
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent")
    assert (loaded.config, loaded.step_count, len(loaded.history)) == (agent.config, 3333, len(agent.history))
    np.testing.assert_array_equal(loaded.evaluate(1), agent.evaluate(1))
    np.testing.assert_array_equal(loaded.train(1000).returns, agent.train(1000).returns)
    for name, value in agent.state.items():
        np.testing.assert_array_equal(loaded.state[name], value)


@pytest.mark.parametrize(
    ("name", "step_count", "minimum_return"), [("actor_critic", 10_000, -120), ("stqn", 150_000, -12)]
)
def test_format_version_2_still_loads_and_plays(name, step_count, minimum_return):
    agent = Agent.load(ROOT / f"tests/fixtures/{name}_version_2.npz")
    assert agent.step_count == step_count
    assert agent.evaluate(3).mean() > minimum_return
    agent.train(100)
    assert agent.step_count == step_count + 100


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("normalized", [184, 179, 185]),  # NormalizeObservation, whose statistics are not stored.
        ("thesis", [39, 60, 53]),  # It has pointer_size=64, which has no effect on its encoder.
        pytest.param("compiled", [-1373, -1371, -1269], marks=mark_extra("flax")),
    ],
)
def test_format_version_2_gives_the_returns_of_its_release(name, expected):
    np.testing.assert_allclose(Agent.load(ROOT / f"tests/fixtures/{name}_version_2.npz").evaluate(3), expected, atol=1)


def test_instance_is_stored_by_id_only_if_that_recreates_it(tmp_path):
    Agent(gym.make("FrozenLake-v1", map_name="8x8", max_episode_steps=7)).save(tmp_path / "plain.npz")
    env = Agent.load(tmp_path / "plain.npz").env
    assert (env.observation_space.n, env.spec.max_episode_steps) == (64, 7)
    Agent(gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5)).save(tmp_path / "wrapped.npz")
    with pytest.raises(ValueError, match="pass the environment as env"):
        Agent.load(tmp_path / "wrapped.npz")


@pytest.fixture
def path(tmp_path):
    Agent("CartPole-v1", neuron_count=200).save(tmp_path / "agent.npz")
    return tmp_path / "agent.npz"


def edit_metadata(path, edit):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {"metadata": json.dumps(edit(json.loads(arrays["metadata"].item())))})


@pytest.mark.parametrize("size", [0, 1000])
def test_truncated_file_is_refused(path, size):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(ValueError, match=f"truncated.*expected a complete.*got {size} bytes"):
        Agent.load(path)


def test_newer_format_is_refused(path):
    edit_metadata(path, lambda metadata: metadata | {"format_version": 9})
    with pytest.raises(ValueError, match=r"format version 9.*reads versions 2 to 3"):
        Agent.load(path)


def test_mismatched_spaces_and_sizes_are_refused(path):
    with pytest.raises(ValueError, match=r"Box\(4,\).*Box\(6,\)"):
        Agent.load(path, "Acrobot-v1")
    with pytest.raises(ValueError, match=r"start=0.*start=-1"):
        Agent.load(path, SamplingEnv(gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(2, start=-1)))
    with pytest.raises(ValueError, match=r"\(200,\).*\(300,\)"):
        Agent.load(path, neuron_count=300)


@pytest.mark.parametrize("settings", [{"seed": 1}, {"encoder": "ssp"}, {"sparsity": 0.5}], ids=str)
def test_settings_that_invalidate_the_weights_are_refused(path, settings):
    with pytest.raises(ValueError, match=f"trained with {next(iter(settings))}="):
        Agent.load(path, **settings)


def test_checkpoint_cannot_call_arbitrary_functions(path):
    edit_metadata(path, lambda metadata: metadata | {"config": metadata["config"] | {"wrappers": ["builtins:print"]}})
    with pytest.raises(ValueError, match=r"not a subclass of gymnasium\.Wrapper"):
        Agent.load(path)


@pytest.mark.parametrize(("env_id", "name"), [("CartPole-v1", "critic_rate"), ("Pendulum-v1", "actor_rate")])
def test_divergence_names_the_rate_and_keeps_finite_weights(tmp_path, env_id, name):
    agent = Agent(env_id, **{name: 500})
    with pytest.raises(DivergenceError, match=rf"{name} \(500"):
        agent.train(20_000)
    agent.save(tmp_path / "agent.npz")
    assert all(np.isfinite(value).all() for value in Agent.load(tmp_path / "agent.npz").state.values())
