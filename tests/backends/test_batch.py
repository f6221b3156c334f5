import nengo
import numpy as np
import pytest

import nengo_rl
from nengo_rl.backends.compiler.planner import Planner

from helpers import PONG, simulate, wire_actor_critic


def create_member(seed, env="CartPole-v1", **options):
    with wire_actor_critic(env, seed, **options) as network:
        nengo.Probe(network.agent.value)
    return network


@pytest.mark.parametrize("is_vectorized", [False, True])
def test_members_equal_separate_runs_and_a_diverging_one_stops_alone(is_vectorized):
    options = [{"critic_rate": 0.1}, {"actor_rate": 1e38}, {"discount": 0.5}]
    networks = [create_member(seed, "Pendulum-v1", **member_options) for seed, member_options in enumerate(options)]
    with nengo_rl.BatchSimulator(networks, 0.05, is_vectorized=is_vectorized) as batch:
        with pytest.warns(RuntimeWarning, match="member 1 stopped.*must be finite"):
            batch.run_steps(40)
        batch.run(0.5)
    assert list(batch.errors) == [1]
    for index in (0, 2):
        actual = batch.data[index][networks[index].probes[0]]
        np.testing.assert_allclose(actual, simulate(networks[index], 50, dt=0.05)[0], rtol=0.01, atol=0.01)


def test_vectorized_stqn_replays_as_it_does_alone():
    def create_stqn(seed):
        with nengo.Network(seed=seed) as network:
            environment = nengo_rl.GymnasiumNetwork(PONG, step_duration=0.125)
            stqn = nengo_rl.STQN(
                environment, nengo_rl.STQNConfig(grid_size=8, update_distance=30, current_distance=40, heading_count=2)
            )
            nengo.Probe(stqn.pfc.connection, "weights", sample_every=25)
        return network

    networks = [create_stqn(seed) for seed in range(2)]
    with nengo_rl.BatchSimulator(networks, 0.125, is_vectorized=True) as batch:
        batch.run_steps(200)
    for network, data in zip(networks, batch.data, strict=True):
        (expected,) = simulate(network, 200, dt=0.125)
        assert np.ptp(expected[-1], axis=0).max() > 0.05
        np.testing.assert_allclose(data[network.probes[0]], expected, atol=0.01)


@pytest.mark.parametrize("is_vectorized", [False, True])
def test_members_share_one_plan_and_accept_writes_between_runs(monkeypatch, is_vectorized):
    def create_network(seed):
        with nengo.Network(seed=seed) as network:
            cells = nengo.Ensemble(10, 1, noise=nengo.processes.WhiteNoise())
            nengo.Connection(nengo.Node(lambda t: np.sin(100 * t) / (seed + 1)), cells, synapse=0.001 * (seed + 1))
            nengo.Probe(cells, synapse=0.01, sample_every=0.003)
        return network

    def get_voltage(simulator):
        return simulator.model.sig[simulator.model.toplevel.ensembles[0].neurons]["voltage"]

    networks, plans, create_plan = [create_network(seed) for seed in range(3)], [], Planner.create_plan
    monkeypatch.setattr(Planner, "create_plan", lambda planner: plans.append(planner) or create_plan(planner))
    with nengo_rl.BatchSimulator(networks, is_vectorized=is_vectorized) as batch:
        batch.run_steps(5)
        batch.reset()
        batch.run_steps(20)
        batch.simulators[1].write_signals({get_voltage(batch.simulators[1]): 0.9})
        batch.run_steps(20)
        batch.run_steps(20)
        voltages = [simulator.read_signal(get_voltage(simulator)) for simulator in batch.simulators]
    assert len(plans) == 1
    for index, network in enumerate(networks):
        with nengo.Simulator(network, progress_bar=False) as reference:
            reference.run_steps(20)
            if index == 1:
                reference.signals[get_voltage(reference)] = 0.9
            reference.run_steps(40)
            np.testing.assert_allclose(voltages[index], reference.signals[get_voltage(reference)], atol=1e-9)
        np.testing.assert_allclose(batch.data[index][network.probes[0]], reference.data[network.probes[0]], atol=1e-9)


def test_networks_of_different_structure_are_refused():
    with pytest.raises(ValueError, match="Network 1 differs"):
        nengo_rl.BatchSimulator([create_member(0), create_member(0, "Acrobot-v1")], 0.05)
