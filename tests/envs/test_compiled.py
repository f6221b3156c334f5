import gymnasium as gym
import jax
import nengo
import numpy as np
import pytest

import nengo_rl
from nengo_rl.envs.functional import create_functional
from nengo_rl.envs.pong import env as pong_env
from nengo_rl.envs.pong.functional import compute_noise
from nengo_rl.envs.pong.policies import extrapolate_ball

from helpers import add_sequence, mark_extra, simulate


def test_compiled_pong_equals_the_python_form_step_by_step(monkeypatch):
    env = gym.make("nengo_rl/PongHighEasy-v0").unwrapped
    functional, parameters = create_functional(env)
    with jax.enable_x64(True):
        key = jax.random.key(0)
        state, step = jax.jit(functional.reset)(key, parameters), jax.jit(functional.step)
        noise = jax.vmap(compute_noise, (None, 0))(state[0], np.arange(5000))
        np.testing.assert_allclose(np.std(noise, axis=0), [1, 1, *[3**-0.5] * 4], atol=0.03)
        monkeypatch.setattr(pong_env, "NoiseTable", lambda rng: dict(enumerate(noise.tolist())))
        observation, rewards = env.reset()[0], set()
        for frame in range(4000):
            np.testing.assert_allclose(functional.observe(state, key), observation, atol=1e-4)
            action = extrapolate_ball(env, observation) if frame > 500 else 0
            state, reward, is_terminal = step(state, action, key, parameters)
            observation, *expected, _, _ = env.step(action)
            assert [reward, is_terminal] == expected
            rewards.add(expected[0])
    assert rewards == {-1, 0, 1}


@mark_extra("flax")
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "phys2d/CartPole-v1", "phys2d/Pendulum-v0"])
def test_compiled_network_equals_the_python_form_step_by_step(env_id):
    env, rng = gym.make(env_id, disable_env_checker=True), np.random.default_rng(0)
    is_pendulum = "Pendulum" in env_id
    actions = rng.uniform(-1, 1, (300, 1)) if is_pendulum else rng.integers(2, size=(300, 1))
    with nengo.Network() as network:
        environment = nengo_rl.GymnasiumNetwork(env_id, is_compiled=True, seed=0)
        nengo.Connection(add_sequence(actions, 0.05), environment.action, synapse=None)
        for node in (environment.observation, environment.feedback, environment.episode):
            nengo.Probe(node)
    observations, feedback, episodes = simulate(network, 300, dt=0.05)
    for t, (reward, is_terminal, is_transition) in enumerate(feedback):
        if not is_transition:
            assert t == 0 or episodes[t - 1, 0]
            env.reset()
            episode_return = 0
            continue
        previous = observations[t - 1]
        env.unwrapped.state = np.array([np.arctan2(previous[1], previous[0]), previous[2]]) if is_pendulum else previous
        observation, *expected, _ = env.step(2 * actions[t - 1] if is_pendulum else int(actions[t - 1, 0]))
        episode_return += expected[0]
        np.testing.assert_allclose([*observations[t], reward], [*observation, expected[0]], atol=1e-4)
        assert (is_terminal, episodes[t, 0]) == (expected[1], expected[1] or expected[2])
        assert episodes[t, 1] == pytest.approx(episode_return, rel=1e-4)
    assert episodes[:, 0].any()


@mark_extra("flax")
@pytest.mark.parametrize("env_id", ["tabular/Blackjack-v0", "tabular/CliffWalking-v0"])
def test_tabular_functions_equal_the_python_form_step_by_step(env_id):
    env = gym.make(env_id).unwrapped
    functional, parameters = create_functional(env)
    env.action_space.seed(0)
    is_terminal = True
    for seed in range(30):
        if is_terminal:
            env.reset(seed=seed)
        action, key = env.action_space.sample(), jax.random.split(env.rng)[0]
        state, *actual = functional.step(env.state, action, key, parameters)
        observation, reward, is_terminal, _, _ = env.step(action)
        assert (functional.observe(state, key).tolist(), *actual) == (observation.tolist(), reward, is_terminal)


@mark_extra("flax")
def test_agent_learns_and_resumes_without_host_calls(tmp_path):
    agent = nengo_rl.Agent("CartPole-v1", compile_environment=True)
    assert agent._runner.simulator.host_operators == []
    agent.train(2345)
    agent.save(tmp_path / "agent.npz")
    resumed = nengo_rl.Agent.load(tmp_path / "agent.npz")
    np.testing.assert_array_equal(agent.train(5000).returns, resumed.train(5000).returns)
    assert agent.step_count == resumed.step_count == 7345
    assert agent.evaluate(3).mean() > 200
    assert agent.predict([0, 0, 0.1, 1], deterministic=True) == 1


def test_environment_without_a_compiled_form_is_refused():
    with pytest.raises(ValueError, match=r"Acrobot-v1.*no compiled form"):
        nengo_rl.Agent("Acrobot-v1", compile_environment=True)
