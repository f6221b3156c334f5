import nengo
import numpy as np
import pytest
import scipy.special

import nengo_rl
from nengo_rl.backends.sparse import SparseInputDense

from helpers import add_sequence, simulate


def learn_weights(activities, rule_inputs, weights, rule_type):
    with nengo.Network() as network:
        count = len(weights)
        cells = nengo.Ensemble(count, 1, neuron_type=nengo.RectifiedLinear(), gain=np.ones(count), bias=np.zeros(count))
        output = nengo.Node(size_in=weights.shape[1])
        connection = nengo.Connection(
            cells.neurons, output, transform=SparseInputDense(weights, 8), learning_rule_type=rule_type, synapse=None
        )
        nengo.Connection(add_sequence(activities, 0.001), cells.neurons, synapse=None)
        nengo.Connection(add_sequence(rule_inputs, 0.001), connection.learning_rule, synapse=None)
        nengo.Probe(connection, "weights", sample_every=0.001 * len(activities))
    return simulate(network, len(activities), dtype="float64")[0][-1]


def test_successor_matrix_converges_to_the_resolvent():
    transitions = np.array([[0.1, 0.9, 0, 0], [0, 0.2, 0.5, 0.3], [0, 0, 0, 1], [0.7, 0.3, 0, 0]])
    rng, states = np.random.default_rng(0), [0]
    for uniform in rng.random(60_000):
        states.append(np.searchsorted(transitions[states[-1]].cumsum(), uniform))
    indicators = np.eye(4)[states]
    inputs = np.column_stack([indicators[:-1], indicators[1:], np.ones(60_000)])
    successors = learn_weights(indicators[1:], inputs, np.eye(4), nengo_rl.SuccessorRule(4, 0.002, 0.8, max_set_size=2))
    np.testing.assert_allclose(successors, np.linalg.inv(np.eye(4) - 0.8 * transitions), atol=0.04)


@pytest.mark.parametrize(
    ("frame_count", "trial_start", "replayed"), [(1, 0, [0]), (6, 0, [5, 4, 3, 2]), (6, 4, [5, 4])]
)
def test_replay_applies_equation_4_in_reverse(frame_count, trial_start, replayed):
    rng = np.random.default_rng(0)
    activities = rng.random((frame_count, 40)) * (rng.random((frame_count, 40)) < 0.1)
    weights, feedback = rng.uniform(0.8, 1.2, (40, 6)), np.array([1, 1, 1, 1, 0, 0])
    inputs = [[frame == trial_start, frame == frame_count - 1, 1, *feedback] for frame in range(frame_count)]
    rule_type = nengo_rl.ReplayRule(
        6, learning_rate=0.7, anneal_frames=10, inverse_temperature=5, replay_length=4, replay_decay=0.9
    )
    actual, expected = learn_weights(activities, inputs, weights, rule_type), weights.T.copy()
    for frame in replayed:
        q_values = expected @ activities[frame]
        rates = scipy.special.expit(5 * (q_values - (q_values.min() + q_values.max()) / 2))
        entropy = -rates * np.log2(rates) - (1 - rates) * np.log2(1 - rates)
        expected += (
            0.7
            / (1 + frame_count / 10)
            * expected
            * np.outer(entropy / (1 + q_values) * (feedback - rates), activities[frame])
        )
        feedback = 0.9 * feedback + 0.1 * rates
    assert np.abs(actual - weights).max() > 0.01
    np.testing.assert_allclose(actual, expected.T, atol=1e-12)
