import jax
import jax.numpy as jnp
import nengo
import numpy as np
import pytest
from gymnasium import spaces

import nengo_rl
from nengo_rl.actor_critic.policies import sample_categorical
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
    # An initial episode that terminates without reward sets the reward's baseline to 0.
    inputs = np.vstack([rates[:2], rates]), np.vstack([[0, 0, 0], [0, 1, 1], feedback])
    weights, _ = record_learning(*inputs, critic_rate=0.3, critic_trace_decay=0.8, centering=0)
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


def wire_constant_rates(action_space, **options):
    """Return a network whose four neurons fire at 10, 20, 30 and 40 Hz, and each step pays 1."""
    with nengo.Network(seed=0) as network:
        bias = [10, 20, 30, 40]
        cells = nengo.Ensemble(4, 1, neuron_type=nengo.RectifiedLinear(), gain=np.ones(4), bias=bias)
        network.agent = nengo_rl.ActorCritic(cells.neurons, action_space, **options)
        nengo.Connection(nengo.Node([1, 1, 1]), network.agent.feedback, synapse=None)
    return network


@pytest.mark.parametrize("dt", [0.05, 0.01])
def test_activity_is_the_centered_and_normalized_rate(dt):
    with wire_constant_rates(spaces.Discrete(2)) as network:
        rule = network.agent.connection.learning_rule
        for target in [(network.agent.activity,), (rule, "activity"), (rule, "mean_rates")]:
            nengo.Probe(*target, sample_every=0.05)
    activity, rule_activity, mean_rates = simulate(network, round(0.5 / dt), dt=dt)
    rates = np.array([10, 20, 30, 40])
    np.testing.assert_allclose(mean_rates[-1], rates * 10 / 159, rtol=1e-5)
    np.testing.assert_allclose(activity[-1], rates / np.linalg.norm(rates), rtol=1e-5)
    np.testing.assert_array_equal(rule_activity, activity)


@pytest.mark.parametrize("rule", [nengo_rl.TraceActorCritic, nengo_rl.ThesisActorCritic])
def test_absent_neuron_does_not_reach_the_readout(rule):
    with wire_constant_rates(spaces.Discrete(2), rule=rule) as network:
        activity, value = nengo.Probe(network.agent.activity), nengo.Probe(network.agent.value)
    with nengo_rl.Simulator(network, dt=0.05, progress_bar=False) as simulator:
        simulator.run_steps(100)
        signals = simulator.model.sig
        weights = np.outer(np.ones(3), [0, 5, 0, 0])
        presence_signal = signals[network.agent.activity.output]["presence"]
        simulator.write_signals({presence_signal: [1, 0, 1, 1], signals[network.agent.connection]["weights"]: weights})
        simulator.run_steps(1)
    assert simulator.data[activity][-2:].astype(bool).tolist() == [[True] * 4, [True, False, True, True]]
    assert simulator.data[value][-1] == 0


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_masked_actions_are_not_taken_and_do_not_learn(is_deterministic):
    with wire_constant_rates(spaces.MultiDiscrete([4, 2]), is_deterministic=is_deterministic) as network:
        nengo.Connection(nengo.Node([0, 1, 0, 2, 0, 0]), network.agent.action_mask, synapse=None)
        for target in [(network.agent.action,), (network.agent.policy,), (network.agent.connection, "weights")]:
            nengo.Probe(*target)
    actions, policy, weights = simulate(network, 100, dt=0.05)
    np.testing.assert_allclose(policy[0], [0, 0.5, 0, 0.5, 0.5, 0.5])
    assert set(actions[:, 0]) == ({1} if is_deterministic else {1, 3})
    assert not policy[:, [0, 2]].any()
    assert weights[-1, 1:].any(axis=1).tolist() == [False, True, False, True, True, True]


def test_masked_regularizer_is_the_gradient_of_the_masked_entropy():
    preferences, allowed = jnp.array([50.0, 0.3, -1.0, 1.2]), jnp.array([1, 2, 3])
    x = jnp.append(preferences, jnp.array([0, 1, 1, 1]))
    output = sample_categorical(x, jax.random.key(0), 1, 0, 1, (4,))["output"]
    expected = jax.grad(lambda logits: jax.scipy.special.entr(jax.nn.softmax(logits[allowed])).sum())(preferences)
    np.testing.assert_allclose(output[-4:], expected, atol=1e-6)


class CountingRule(nengo_rl.learning_rules.ActorCriticRule):
    persistent_state = ("total",)

    def __init__(self, preference_count):
        super().__init__(preference_count, 0.5, 0, 1, 0.05)

    def make_state(self, weight_shape):
        return {"total": 0.0}

    @staticmethod
    def kernel(x, activity, weights, total, critic_rate):
        return {"weights": weights + critic_rate * total * activity, "total": total + 1}


def test_subclass_of_the_base_rule_runs_its_kernel():
    with wire_constant_rates(spaces.Box(-1, 1), rule=CountingRule) as network:
        probe = nengo.Probe(network.agent.connection, "weights")
    with nengo_rl.Simulator(network, dt=0.05, progress_bar=False) as simulator:
        simulator.run_steps(4)
        assert network.agent.get_state_signals(simulator.model).keys() == {"weights", "total", "learning_steps"}
    np.testing.assert_allclose(simulator.data[probe][-1], [[30, 60, 90, 120]] * 2)


def test_rule_on_a_connection_from_neurons_is_refused():
    with nengo.Network() as network:
        neurons, rule_type = nengo.Ensemble(5, 1).neurons, nengo_rl.TraceActorCritic(2)
        nengo.Connection(neurons, nengo.Node(size_in=3), transform=np.zeros((3, 5)), learning_rule_type=rule_type)
    with pytest.raises(nengo.exceptions.BuildError, match=r"use ActorCritic\(neurons"):
        nengo_rl.Simulator(network, dt=0.05, progress_bar=False)
