import jax
import jax.numpy as jnp
import nengo
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import nengo_rl
from nengo_rl.learning_rules.step_sizes import create_step_size_process
from nengo_rl.learning_rules.three_factor import CONTROL_SIZE, update_three_factor_weights

from helpers import add_sequence, compute_relative_error

DT, NEURON_COUNT, STEP_COUNT = 0.05, 40, 6

update_weights = jax.jit(update_three_factor_weights)


def compute_lif_rate(excess):
    return 1 / (0.002 + 0.02 * jnp.log1p(1 / excess))


def compute_head_output(input_weights, readout_weights, observation, gain):
    """The documented rate model. Its values are LIF rates, and its slopes are those at a current 0.5 higher."""
    currents = input_weights @ jnp.append(observation, 1)
    excess = gain * (currents - currents.mean()) / currents.std()
    positive = jnp.maximum(excess, 1e-9)
    shifted = compute_lif_rate(positive + 0.5)
    rates = jnp.where(excess > 0, shifted + jax.lax.stop_gradient(compute_lif_rate(positive) - shifted), 0)
    return readout_weights @ jnp.append(rates / 160, 1)


@pytest.mark.parametrize("action_space", [spaces.Box(-1, 1, (2,)), spaces.Discrete(3)], ids=["Gaussian", "softmax"])
def test_traces_are_discounted_sums_of_the_gradients_of_the_rate_model(action_space):
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(STEP_COUNT, 3))
    with nengo.Network(seed=0) as model:
        encoder = nengo_rl.PlasticEncoder(
            3, neuron_count=NEURON_COUNT, neuron_type=nengo.LIFRate(), observation_scale=[1.0]
        )
        agent = nengo_rl.PlasticActorCritic(
            encoder, action_space, discount=0.9, critic_trace_decay=0.5, actor_trace_decay=0.7, learning_scale=0
        )
        connections = agent.plastic_connections
        for name in ("critic", "actor"):
            connections[name].transform = rng.normal(0, 0.02, connections[name].transform.shape)
        if "width" in connections:
            connections["width"].transform = np.log([[0.45], [0.5]])
        nengo.Connection(add_sequence(observations, DT), encoder.input, synapse=None)
        nengo.Connection(nengo.Node([0, 0, 1]), agent.feedback, synapse=None)
        probes = {name: nengo.Probe(connection.learning_rule, "traces") for name, connection in connections.items()}
        action_probe = nengo.Probe(agent.action)
    with nengo_rl.Simulator(model, dt=DT, progress_bar=False) as simulator:
        simulator.run_steps(STEP_COUNT)
    actions, gain = simulator.data[action_probe], encoder.ensemble.gain[0]
    assert "width" not in connections or np.abs(actions).max() < 1  # A clipped action is not the sample.

    def compute_objective(weights, observation, action):
        value = compute_head_output(weights["critic_input"], weights["critic"], observation, gain)[0]
        preferences = compute_head_output(weights["actor_input"], weights["actor"], observation, gain)
        if "width" in weights:
            return value + jax.scipy.stats.norm.logpdf(action, preferences, jnp.exp(weights["width"][:, 0])).sum()
        return value + jax.nn.log_softmax(preferences)[action[0].astype(int)]

    weights = {name: connection.transform.init for name, connection in connections.items()}
    gradients = jax.jit(jax.vmap(jax.grad(compute_objective), (None, 0, 0)))(weights, observations, actions)
    for name, probe in probes.items():
        decays = (0.9 * (0.5 if name.startswith("critic") else 0.7)) ** np.arange(STEP_COUNT)[::-1]
        expected = np.tensordot(decays, gradients[name], 1)
        assert compute_relative_error(simulator.data[probe][-1], expected) < 1e-3, name


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-6, 6), st.floats(0.01, 1))
def test_one_update_changes_the_value_by_the_intended_fraction_of_the_error(seed, log_unit, rate):
    rng, error = np.random.default_rng(seed), 10.0**log_unit
    pre, zeros = rng.uniform(0, 2, 7), np.zeros
    state = {"weights": zeros((1, 7)), "traces": zeros((1, 7)), "pre_squares": zeros(7), "post_squares": zeros(1)}
    state = update_weights(jnp.array([0, 0, 0, 1, 0, 1, 0]), pre, norms=zeros(2), **state)
    process = create_step_size_process(4, 6, (rate, 0), 0.9, (0, 0), 1e9, DT)
    controls = process.evaluate([[error, 1, 1, 1, error, 0, 0, *state["norms"], 0, 0, 0, 0]]).reshape(4, CONTROL_SIZE)
    state = update_weights(jnp.append(controls[1], zeros(2)), pre, **state)
    assert float(state["weights"][0] @ pre) == pytest.approx(rate * error, rel=1e-4)
