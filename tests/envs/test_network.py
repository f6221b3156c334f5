import gymnasium as gym
import nengo
import numpy as np
import pytest

import nengo_rl
from nengo_rl.backends.seeds import derive_seed

from environments import SamplingEnv
from helpers import simulate, wire_actor_critic


def test_construction_and_building_never_touch_the_environment():
    env = SamplingEnv(gym.spaces.Box(-1, 1, (2,)))
    nengo_rl.Agent(env).close()
    nengo.Simulator(wire_actor_critic(env), progress_bar=False).close()
    assert (env.reset_count, env.actions) == (0, [])


@pytest.mark.parametrize("simulator_type", [nengo_rl.Simulator, nengo.Simulator])
@pytest.mark.parametrize("dt", [0.05, 0.01])
def test_outputs_follow_the_environment_and_reset_restarts_it(simulator_type, dt):
    with nengo.Network() as network:
        environment = nengo_rl.GymnasiumNetwork("CartPole-v1", seed=3)
        nengo.Connection(nengo.Node(1), environment.action, synapse=None)
        probes = nengo.Probe(environment.observation), nengo.Probe(environment.feedback)
    env, rows = gym.make("CartPole-v1"), []
    for episode in range(2):
        rows.append([*env.reset(seed=derive_seed(3, episode))[0], 0, 0, 0])
        while not rows[-1][5]:
            observation, reward, is_terminal, _, _ = env.step(1)
            rows.append([*observation, reward, is_terminal, 1])
    with simulator_type(network, dt=dt, progress_bar=False) as simulator:
        simulator.run(0.35)
        simulator.reset()
        simulator.run(0.05 * len(rows))
    np.testing.assert_allclose(
        np.hstack([simulator.data[probe] for probe in probes]), np.repeat(rows, round(0.05 / dt), axis=0)
    )
    assert sum(environment.episode_returns) == len(rows) - 2


def test_filtered_action_and_incompatible_dt_are_errors():
    with nengo.Network() as network:
        nengo.Connection(nengo.Node(1), nengo_rl.GymnasiumNetwork("CartPole-v1").action, synapse=0.1)
    with pytest.raises(ValueError, match="synapse=None"):
        simulate(network, 5, dt=0.05)
    with pytest.raises(nengo.exceptions.BuildError, match="integer multiple of dt"):
        simulate(network, 5, dt=0.03)
