import nengo
import numpy as np
import pytest
from gymnasium import spaces

import nengo_rl
from nengo_rl.figures.slices import compute_readout

from environments import RandomWalkEnv, SamplingEnv
from helpers import add_sequence, simulate


def learn_values(env, step_count, states=(0,), **settings):
    agent = nengo_rl.Agent(env, neuron_count=400, sparsity=0.2, **settings)
    agent.train(step_count)
    return compute_readout(agent, np.array(states)[:, None])[0]


@pytest.mark.parametrize("rule", ["trace", "thesis"])
@pytest.mark.parametrize(
    ("length", "end", "expected"),
    [(10, (False, True), 10), (1, (False, True), 10), (1, (True, False), 1), (1, (True, True), 1)],
    ids=["truncated", "one step, truncated", "one step, terminated", "one step, both"],
)
def test_only_truncation_bootstraps(rule, length, end, expected):
    # The final observation of a one-step episode must have the first one's code, without spike noise.
    neuron_type = "ExactLIF" if length > 1 else "LIFRate"
    (value,) = learn_values(
        SamplingEnv(length=length, end=end), 1200, neuron_type=neuron_type, rule=rule, discount=0.9, critic_rate=0.1
    )
    assert value == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "settings", [{"critic_trace_decay": 0}, {"critic_trace_decay": 0.5}, {"rule": "thesis"}], ids=str
)
def test_critic_finds_the_values_of_a_random_walk(settings):
    values = learn_values(RandomWalkEnv(), 15_000, range(1, 6), discount=1, critic_rate=0.01, **settings)
    np.testing.assert_allclose(values, np.arange(1, 6) / 6, atol=0.08)


def record_learning(rates, feedback, **options):
    with nengo.Network(seed=0) as network:
        count = rates.shape[1]
        cells = nengo.Ensemble(count, 1, neuron_type=nengo.RectifiedLinear(), gain=np.ones(count), bias=np.zeros(count))
        agent = nengo_rl.ActorCritic(cells.neurons, spaces.Discrete(3), discount=0.9, **options)
        nengo.Connection(add_sequence(rates, 0.05), cells.neurons, synapse=None)
        nengo.Connection(add_sequence(feedback, 0.05), agent.feedback, synapse=None)
        nengo.Probe(agent.connection, "weights")
        nengo.Probe(agent.action)
    weights, actions = simulate(network, len(rates), dt=0.05, dtype="float64")
    return weights, actions[:, 0].astype(int)


@pytest.fixture
def trajectory():
    """Two episodes of 12 observations; the first is truncated and the second terminates."""
    rng = np.random.default_rng(0)
    is_transition = np.arange(24) % 12 > 0
    return rng.uniform(0, 100, (24, 5)), np.column_stack(
        [rng.normal(size=24) * is_transition, np.arange(24) == 23, is_transition]
    )


def test_thesis_rule_is_normalized_td_zero(trajectory):
    rates, feedback = trajectory
    weights, actions = record_learning(rates, feedback, rule=nengo_rl.ThesisActorCritic)
    expected = np.zeros((4, 5))
    for t in np.flatnonzero(feedback[:, 2]):
        error = feedback[t, 0] + 0.9 * (1 - feedback[t, 1]) * expected[0] @ rates[t] - expected[0] @ rates[t - 1]
        expected[[0, 1 + actions[t - 1]]] += np.outer([0.8, 0.75], error * rates[t - 1] / (rates[t - 1] @ rates[t - 1]))
    np.testing.assert_allclose(weights[-1], expected, atol=1e-12)


def test_critic_equals_the_online_lambda_return_algorithm(trajectory):
    """The forward view, which redoes each episode's updates, has no traces to carry over."""
    rates, feedback = trajectory
    weights, _ = record_learning(rates, feedback, critic_rate=0.3, critic_trace_decay=0.8, centering=0)
    features, expected = rates / np.linalg.norm(rates, axis=1, keepdims=True), np.zeros(5)
    for start in (0, 12):
        initial, values = expected, {}
        for horizon in range(start + 1, start + 12):
            values[horizon] = (1 - feedback[horizon, 1]) * expected @ features[horizon]
            returns = {horizon: values[horizon]}
            for t in reversed(range(start, horizon)):
                returns[t] = feedback[t + 1, 0] + 0.9 * (0.2 * values[t + 1] + 0.8 * returns[t + 1])
            expected = initial
            for t in range(start, horizon):
                expected = expected + 0.3 * (returns[t] - expected @ features[t]) * features[t]
    np.testing.assert_allclose(weights[-1, 0], expected, atol=1e-12)


def test_actor_traces_end_with_the_episode():
    feedback = [[0, 0, 0], [0, 0, 1], [0, 0, 0], [0, 0, 1], [5, 1, 1]]
    weights, _ = record_learning(np.eye(5), feedback, centering=0, entropy_weight=0)
    assert np.abs(weights[-1, 1:]).any(axis=0).tolist() == [False, False, True, True, False]


@pytest.mark.parametrize("value", [-0.1, float("nan"), float("inf")])
def test_invalid_rates_fail_at_construction(value):
    with pytest.raises(nengo.exceptions.ValidationError, match="critic_rate"):
        nengo_rl.TraceActorCritic(2, critic_rate=value)
