import gymnasium as gym
import numpy as np
import pytest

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
