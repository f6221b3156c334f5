import itertools

import gymnasium as gym
import nengo
import numpy as np
import pytest

import nengo_rl
from nengo_rl import Agent

SETTINGS = {"neuron_count": 200, "seed": 1}


@pytest.fixture
def agent():
    with Agent("CartPole-v1", **SETTINGS) as agent:
        agent.train(600)
        yield agent


def test_silenced_neurons_neither_learn_nor_update_their_mean_rates(agent):
    before = dict(agent.state)
    with agent.lesion("encoder.neurons", indices=range(50)), agent.lesion("encoder.ensemble", indices=[60]):
        agent.train(300)
    is_unchanged = (agent.state["weights"] == before["weights"]).all(axis=0)
    silenced = [*range(50), 60]
    assert is_unchanged[silenced].all()
    assert np.delete(is_unchanged, silenced).mean() < 0.2
    np.testing.assert_array_equal(agent.state["mean_rates"][silenced], before["mean_rates"][silenced])
    assert agent.step_count == 900


def test_lesion_in_evaluation_ends_with_its_block_and_leaves_training_unchanged(agent):
    expected = agent.evaluate(5)
    observations = np.random.default_rng(0).normal(0, 0.1, (20, 4))
    with agent.lesion("encoder.neurons", fraction=1.0):
        assert agent.evaluate(5).tolist() != expected.tolist()
        assert {int(agent.predict(x, deterministic=True)) for x in observations} == {0}
    assert {int(agent.predict(x, deterministic=True)) for x in observations} == {0, 1}
    np.testing.assert_array_equal(agent.evaluate(5), expected)
    with Agent("CartPole-v1", **SETTINGS) as control:
        control.train(900)
        agent.train(300)
        np.testing.assert_array_equal(agent.state["weights"], control.state["weights"])


def test_partial_episode_of_a_lesion_block_keeps_its_learning():
    with Agent(gym.make("Pendulum-v1"), **SETTINGS) as agent:
        with agent.lesion("encoder.neurons", fraction=0.5):
            agent.train(150)
        learned = agent.state["weights"]
        assert learned.any()
        with agent.lesion("encoder.neurons", fraction=1.0):
            agent.train(10)
        np.testing.assert_array_equal(agent.state["weights"], learned)
        agent.train(200)
        assert agent.history.steps.tolist() == [360]


def test_fraction_is_seeded_and_includes_smaller_fractions(agent):
    def get_indices(**arguments):
        with agent.lesion("encoder.neurons", **arguments) as lesion:
            return set(lesion.indices)

    assert len(get_indices(fraction=0.3, seed=0)) == 60
    assert get_indices(fraction=0.1, seed=0) < get_indices(fraction=0.3, seed=0) != get_indices(fraction=0.3, seed=1)


def test_invalid_lesions_are_refused():
    cases = [
        ("encoder.nerons", {"fraction": 0.5}, "valid targets are: encoder.neurons"),
        ("actor_critic.value", {"fraction": 0.5}, "valid targets"),
        ("encoder.neurons", {}, "either fraction or indices"),
        ("encoder.neurons", {"fraction": 0.5, "indices": [1]}, "not both"),
        ("encoder.neurons", {"fraction": float("nan")}, "between 0 and 1"),
        ("encoder.neurons", {"indices": [200]}, "0 to 199"),
        ("encoder.neurons", {"indices": [True, False]}, "integers"),
    ]
    with Agent("CartPole-v1", **SETTINGS) as agent:
        for target, arguments, message in cases:
            with pytest.raises(ValueError, match=message), agent.lesion(target, **arguments):
                pass
    refusal = pytest.raises(ValueError, match="needs a Nengo model")
    with Agent("CartPole-v1", model="random") as agent, refusal, agent.lesion("encoder.neurons", fraction=1):
        pass


def add_probe(network):
    with network:
        nengo.Probe(network.encoder.neurons)


def test_edits_of_the_network_raise_and_are_undone(agent):
    network, expected = agent.network, agent.evaluate(2)
    gain, connection_count = network.encoder.ensemble.gain, len(network.all_connections)
    edits = {
        "Probe objects of the network": add_probe,
        "gain of encoder.ensemble": lambda network: setattr(network.encoder.ensemble, "gain", np.zeros(200)),
        "output of actor_critic.learning_scale": lambda network: setattr(
            network.actor_critic.learning_scale, "output", 0
        ),
        "an attribute of encoder": lambda network: setattr(network.encoder, "sparsity", 0.5),
        "constants of the process": lambda network: network.actor_critic.td_error.output.constants.update(discount=0),
        "Connection objects of encoder": lambda network: network.encoder.connections.pop(),
    }
    calls = itertools.cycle([lambda: agent.train(1), agent.evaluate, lambda: agent.predict(np.zeros(4))])
    for (message, apply_edit), call in zip(edits.items(), calls, strict=False):
        apply_edit(agent.network)
        with pytest.raises(ValueError, match=message):
            call()
    for array in (gain, network.actor_critic.activity.output.state["presence"], *agent.state.values()):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    assert network.encoder.ensemble.gain is gain
    assert (len(network.all_connections), network.all_probes, agent.step_count) == (connection_count, [], 600)
    np.testing.assert_array_equal(agent.evaluate(2), expected)


def test_node_function_can_assign_attributes_of_its_controller():
    class StepCounter(nengo_rl.Controller):
        def __init__(self, spec, seed):
            super().__init__(spec, seed)
            self.time = 0.0
            with self:
                nengo.Connection(self.feedback, nengo.Node(lambda t, x: setattr(self, "time", t), 3), synapse=None)

    with Agent("CartPole-v1", model=StepCounter) as agent:
        assert agent.network.time == 0
        agent.train(20, lambda episode: agent.evaluate(1) is None)
        agent.train(2)
        assert agent.network.time > 0


def test_set_state_takes_effect_in_prediction_and_training(agent):
    weights, observations = agent.state["weights"], np.random.default_rng(0).normal(0, 0.1, (10, 4))
    actions = [agent.predict(x, deterministic=True) for x in observations]
    agent.set_state({"weights": weights[[0, 2, 1]]})
    assert [1 - agent.predict(x, deterministic=True) for x in observations] == actions
    with agent.lesion("encoder.neurons", fraction=1.0):
        agent.train(5)
    np.testing.assert_array_equal(agent.state["weights"], weights[[0, 2, 1]])
    for arrays in ({"weight": weights}, {"weights": weights[1:]}, {"weights": weights * np.nan}):
        with pytest.raises(ValueError, match=r"has no array|must be finite and have the shape"):
            agent.set_state(arrays)
