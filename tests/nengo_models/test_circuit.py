from collections import defaultdict

import jax
import nengo
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from nengo_rl import Agent, CircuitController, ControllerSpec, PlaceCellEncoder
from nengo_rl.backends.kernel import SimKernel
from nengo_rl.backends.stepped import get_owner
from nengo_rl.benchmarks.reports import circuit as report
from nengo_rl.circuit.boundary import scale_reward
from nengo_rl.runtime.targets import find_populations

from environments import SamplingEnv

# A rule can read spikes, its input, its own state and scalar parameters.
RULE_ARRAYS = {"weights", "pre", "x", "pre_trace", "post_trace", "post_mean", "eligibility"}


def create_controller(action_space=None, **settings):
    box = spaces.Box(-1.0, 1.0, (2,))
    spec = ControllerSpec(2, (), box, action_space or spaces.Discrete(3), 0.05)
    return CircuitController(spec, 0, **settings)


def find_reachable(controller, start, is_forward, stops=()):
    """Return the Nodes and ensembles on the paths from or to `start`, which end at instances of `stops`."""
    neighbors = defaultdict(set)
    for connection in controller.all_connections:
        pre, post = get_owner(connection.pre_obj), get_owner(connection.post_obj)
        neighbors[pre if is_forward else post].add(post if is_forward else pre)
    reached = [start]
    for member in reached:
        if member is start or not isinstance(member, stops):
            reached += neighbors[member] - set(reached)
    return set(reached)


def find_arithmetic(controller):
    """Return what lies between the encoder's neurons and the readout, and is no spiking neuron, synapse or relay."""
    readout = controller.boundary.readout
    members = find_reachable(controller, controller.encoder.ensemble, True) - {readout, controller.action}
    faults = [x for x in members if isinstance(x, nengo.Node) and x.output is not None]
    faults += [x for x in members if isinstance(x, nengo.Ensemble) and not x.neuron_type.spiking]
    return faults + [c for c in controller.all_connections if get_owner(c.pre_obj) in members and c.function]


def find_rule_sources(controller, connection):
    """Return the ensembles and computing Nodes whose output reaches the rule, by the index of its input."""
    sources = defaultdict(set)
    for incoming in controller.all_connections:
        if incoming.post_obj == connection.learning_rule:
            reached = find_reachable(controller, get_owner(incoming.pre_obj), False, nengo.Ensemble)
            origins = {x for x in reached if isinstance(x, nengo.Ensemble) or x.output is not None}
            for index in np.arange(connection.learning_rule.size_in)[incoming.post_slice].tolist():
                sources[index] |= origins
    return sources


@pytest.fixture(scope="module")
def controller():
    return create_controller(neuron_count=40)


def test_only_neurons_and_synapses_lie_between_the_encoder_and_the_readout(controller):
    assert find_arithmetic(controller) == []
    ensembles = {part.ensemble for part in (controller.critic, controller.dopamine, controller.actor)}
    assert ensembles | {controller.boundary.readout} <= find_reachable(controller, controller.encoder.ensemble, True)
    assert all(ensemble.neuron_type.spiking for ensemble in controller.all_ensembles)
    readout_sources = find_reachable(controller, controller.boundary.activities, False, nengo.Ensemble)
    assert {x for x in readout_sources if isinstance(x, nengo.Ensemble)} == {controller.actor.ensemble}


def test_rules_receive_only_dopamine_and_their_own_postsynaptic_spikes(controller):
    dopamine, actor = {controller.dopamine.ensemble}, controller.actor
    plastic = [connection for connection in controller.all_connections if connection.learning_rule_type]
    assert plastic == [controller.critic_connection, controller.actor_connection]
    assert all(connection.pre_obj is controller.encoder.neurons for connection in plastic)
    assert find_rule_sources(controller, plastic[0]) == {0: dopamine}
    assert find_rule_sources(controller, plastic[1]) == {0: dopamine} | {row: {actor.ensemble} for row in (1, 2, 3)}
    (pooling,) = (connection for connection in actor.connections if connection.post_obj is actor.output)
    np.testing.assert_array_equal(pooling.transform.init > 0, actor.ensemble.encoders.T > 0)


def test_volleys_of_place_cells_reach_the_critic_as_a_steady_input():
    controller = create_controller(encoder=PlaceCellEncoder, grid_size=4)
    assert find_arithmetic(controller) == []
    volleys = np.tile(50 * np.eye(50, 1), (10, 1))  # The mean is 1.
    np.testing.assert_allclose(controller.critic_connection.synapse.filt(volleys, y0=0)[-50:], 1, atol=0.25)


def test_structure_checks_detect_a_computing_node_and_another_rule_input():
    with create_controller(neuron_count=40) as controller:
        node = nengo.Node(lambda t, x: x, size_in=1)
        nengo.Connection(controller.critic.output, node)
        nengo.Connection(node, controller.critic_connection.learning_rule)
    assert find_arithmetic(controller) == [node]
    assert node in find_rule_sources(controller, controller.critic_connection)[0]


def test_no_synapse_depends_on_the_state_of_another(controller):
    model = nengo.builder.Model()
    model.build(controller)
    for connection in (controller.critic_connection, controller.actor_connection):
        weights = model.sig[connection]["weights"]
        (op,) = (op for op in model.operators if isinstance(op, SimKernel) and weights in op.updates)
        assert {name for name, signal in op.arguments.items() if not signal.readonly} <= RULE_ARRAYS
        rng, kernel = np.random.default_rng(0), op.function.kernel
        values = {name: rng.uniform(0.1, 1, signal.shape) for name, signal in op.arguments.items()}
        # Change everything that belongs to presynaptic cell 0 or to the last postsynaptic population.
        changed = {name: value.copy() for name, value in values.items()}
        for name in RULE_ARRAYS & changed.keys():
            array, has_rows = changed[name], len(values["weights"]) > 1
            if array.shape[-1] == weights.shape[1]:
                array[..., 0] += 1
            if has_rows and array.shape[0] != weights.shape[1]:
                array[-1] += 1
        before, after = jax.jit(kernel)(**values), jax.jit(kernel)(**changed)
        assert np.any(before["weights"] != after["weights"])
        for name in ("weights", "eligibility"):
            np.testing.assert_array_equal(*(np.atleast_2d(state[name])[:2, 1:] for state in (before, after)))


@given(st.lists(st.integers(-100, 100), min_size=1, max_size=8), st.sampled_from([1e-6, 1e9]))
def test_scaled_reward_does_not_depend_on_its_unit(rewards, unit):
    outputs = defaultdict(list)
    for factor in (1.0, unit):
        state = {"reward_sum": 0.0, "scale": 0.0}
        for reward in rewards:
            state = scale_reward(np.array([factor * reward, 0, 1]), discount=0.9, **state)
            outputs[factor].append(state.pop("output"))
    np.testing.assert_allclose(outputs[unit], outputs[1.0], atol=1e-5)
    assert np.abs(outputs[unit]).max() <= 2


@pytest.fixture(scope="module")
def conditioned_agent():
    env_kwargs = {"delay": 0.0, "omission_probability": 0.25}
    with Agent("nengo_rl/Conditioning-v0", model="circuit", env_kwargs=env_kwargs, max_episodes=25) as agent:
        agent.train()
        yield agent


def test_dopamine_rises_at_an_unexpected_reward_and_dips_at_an_omitted_one(conditioned_agent, monkeypatch):
    monkeypatch.setattr(report, "RECORDED_TRIALS", 12)
    rows = {name: report.summarize_response(x) for name, x in report.collect_responses(conditioned_agent).items()}
    changes = {name: row["response_rate"] - row["tonic_rate"] for name, row in rows.items()}
    assert changes["unexpected"] > 10
    assert changes["omitted"] < -5
    assert abs(changes["predicted"]) < changes["unexpected"] / 2


def test_every_population_spikes_at_a_moderate_rate(conditioned_agent):
    rates = {row["population"]: row["active_rate"] for row in report.measure_rates(conditioned_agent)}
    assert len(rates) == len(find_populations(conditioned_agent.network.controller)) == 5
    assert all(0 < rate < (50 if name == "encoder.neurons" else 100) for name, rate in rates.items()), rates


def test_dopamine_lesion_stops_the_learning_of_a_loaded_agent(conditioned_agent, tmp_path):
    conditioned_agent.save(tmp_path / "agent.npz")
    with Agent.load(tmp_path / "agent.npz", max_episodes=50) as agent:
        keys = [key for key in agent.state if key.endswith("weights")]
        with agent.lesion("dopamine.neurons", fraction=1.0):
            agent.train(40)
        assert len(keys) == 2
        assert all(np.array_equal(agent.state[key], conditioned_agent.state[key]) for key in keys)
        agent.train(40)
        assert not any(np.array_equal(agent.state[key], conditioned_agent.state[key]) for key in keys)


def test_water_maze_is_learned():
    names = ["latency", "shortest_latency"]
    with Agent("nengo_rl/WaterMaze-v0", model="circuit", logged_info=names, max_episodes=80) as agent:
        agent.train()
        assert report.summarize_maze(agent)["criterion_trial"] is not None


class RewardedActionEnv(SamplingEnv):
    """The reward is the first action variable minus the second. The mask forbids the first one's value 2."""

    def reset(self, **options):
        return super().reset(**options)[0], self.get_info()

    def step(self, action):
        observation, _, *flags, _ = super().step(action)
        return observation, float(action[0] - action[1]), *flags, self.get_info()

    def get_info(self):
        return {"action_mask": np.array([1, 1, 0, 0, 0])}


@pytest.mark.parametrize(
    ("action_space", "expected"), [(spaces.MultiDiscrete([3, 2]), [1, 0]), (spaces.Box(-1.0, 1.0, (2,)), [1, -1])]
)
def test_masked_and_continuous_actions_are_learned(action_space, expected):
    env = RewardedActionEnv(action_space=action_space, length=50)
    with Agent(env, model="circuit", encoder="one-hot") as agent:
        agent.train(1000)
        assert np.max(env.actions) <= 1
        agent.run_evaluation(1, env=env, deterministic=True)
    np.testing.assert_allclose(np.mean(env.actions[-40:], axis=0), expected, atol=0.25)


def test_too_many_actions_are_refused():
    with pytest.raises(ValueError, match="action populations must be between 1 and the limit of 256, got 257"):
        create_controller(spaces.Discrete(257))
