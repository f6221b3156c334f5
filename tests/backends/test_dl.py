import runpy

import gymnasium as gym
import nengo
import numpy as np
import pytest

import nengo_rl

from environments import FaultyCartPole
from helpers import PONG, ROOT, compute_relative_error, mark_extra, simulate, wire_actor_critic

pytestmark = [mark_extra("nengo_dl"), pytest.mark.filterwarnings("ignore:No GPU support")]
SMALL_STQN = {"model": "stqn", "grid_size": 16, "update_distance": 20, "current_distance": 28, "heading_count": 4}


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        *(("CartPole-v1", {"encoder": encoder, "neuron_count": 500}) for encoder in ("grid", "ssp", "raw")),
        ("CartPole-v1", {"encoder": "one-hot"}),
        ("Pendulum-v1", {"neuron_count": 500, "dt": 0.025, "neuron_type": "LIFRate"}),
        ("Pendulum-v1", {"encoder": "plastic", "neuron_count": 64, "dt": 0.025, "neuron_type": "LIFRate"}),
        (PONG, SMALL_STQN),
    ],
)
def test_three_simulators_learn_the_same_weights(env_id, settings):
    changes = []
    for backend in ("jax", "nengo", "nengo-dl"):
        with nengo_rl.Agent(env_id, backend=backend, **settings) as agent:
            key = "actor_input_weights" if settings.get("encoder") == "plastic" else "weights"
            initial_weights = agent.state[key]
            agent.train(150)
            changes.append(agent.state[key] - initial_weights)
    assert compute_relative_error(changes[1], changes[0]) < 0.02
    assert compute_relative_error(changes[2], changes[0]) < 0.02


def test_training_continues_from_simulator_to_simulator(tmp_path):
    nengo_rl.Agent("CartPole-v1", neuron_count=1000).save(tmp_path / "agent.npz")
    for backend in ("nengo-dl", "nengo", "jax", "nengo-dl"):
        with nengo_rl.Agent.load(tmp_path / "agent.npz", backend=backend) as agent:
            history = agent.train(1000)
            agent.save(tmp_path / "agent.npz")
    assert agent.step_count == 4000
    assert history.returns[-5:].mean() > 100


def test_minibatch_elements_have_their_own_environments_and_weights():
    with wire_actor_critic() as network:
        probe = nengo.Probe(network.agent.connection, "weights")
    with nengo_rl.import_nengo_dl().Simulator(network, dt=0.05, minibatch_size=3, progress_bar=False) as simulator:
        simulator.run_steps(150)
    weights, drivers = simulator.data[probe][:, -1], network.environment.process.drivers
    assert len({tuple(driver.returns) for driver in drivers}) == len({id(driver.env) for driver in drivers}) == 3
    assert compute_relative_error(weights[1], weights[2]) > 0.3
    assert compute_relative_error(weights[0], simulate(network, 150, dt=0.05)[0][-1]) < 0.02


def test_environment_exception_keeps_its_type_and_message():
    agent = nengo_rl.Agent(FaultyCartPole("exception"), backend="nengo-dl", neuron_count=100)
    with pytest.raises(ValueError, match=r"^the motor overheated$"):
        agent.train(400)
    with pytest.raises(Exception, match="the motor overheated"):
        simulate(
            wire_actor_critic(lambda: gym.wrappers.TimeLimit(FaultyCartPole("exception"), 500)),
            400,
            nengo_rl.import_nengo_dl().Simulator,
            dt=0.05,
        )


def test_user_kernels_run_on_all_three_simulators():
    network = runpy.run_path(ROOT / "docs/examples/custom_kernels.py")["model"]
    expected = simulate(network, 500, nengo.Simulator)
    for simulator_type in (nengo_rl.Simulator, nengo_rl.import_nengo_dl().Simulator):
        for actual, reference in zip(simulate(network, 500, simulator_type), expected, strict=True):
            np.testing.assert_allclose(actual, reference, atol=0.02)
