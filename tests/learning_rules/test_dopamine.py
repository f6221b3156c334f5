import nengo
import numpy as np
import pytest

from nengo_rl.learning_rules.dopamine import DopamineRule, HebbianDopamineRule

from helpers import simulate

PRE_RATES, POST_RATES = np.array([0.0, 2.0, 5.0]), np.array([1.0, 0.25])
TRACES = {"pre_tau": 0.02, "eligibility_tau": 0.05}


def simulate_weights(rule, row_count, rule_input):
    with nengo.Network() as network:
        cells = nengo.Ensemble(3, 1, neuron_type=nengo.RectifiedLinear(), gain=np.ones(3), bias=PRE_RATES)
        post, weights = nengo.Node(size_in=row_count), np.zeros((row_count, 3))
        connection = nengo.Connection(cells.neurons, post, transform=weights, learning_rule_type=rule)
        nengo.Connection(nengo.Node(rule_input), connection.learning_rule, synapse=None)
        nengo.Probe(connection, "weights")
    return simulate(network, 1000)[0]


def test_critic_weights_are_the_integral_of_the_delayed_trace():
    weights = simulate_weights(DopamineRule(3.0, **TRACES), 1, [-0.5])
    # Each low-pass filter delays a step by its time constant.
    np.testing.assert_allclose(weights[-1, 0], 3 * -0.5 * PRE_RATES * (1 - sum(TRACES.values())), rtol=0.005)


@pytest.mark.parametrize(("dopamine", "factor"), [(0.5, 0.4), (-0.5, -0.6), (0.0, 0.0)])
def test_actor_weights_change_by_the_product_of_three_factors(dopamine, factor):
    rule = HebbianDopamineRule(3.0, 2, post_tau=0.01, mean_tau=0.03, centering=0.25, depression_bias=0.2, **TRACES)
    weights = simulate_weights(rule, 2, [dopamine, *POST_RATES])
    slope = (weights[-1] - weights[-101]) / 0.1
    np.testing.assert_allclose(slope, 3 * factor * np.outer(0.75 * POST_RATES, PRE_RATES), rtol=1e-4)
