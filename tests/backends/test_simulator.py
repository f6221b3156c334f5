import os
import pickle
import signal
import sys
import threading

import jax
import nengo
import nengo_spa as spa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nengo.processes import BrownNoise, FilteredNoise, Piecewise, WhiteNoise, WhiteSignal

import nengo_rl
from nengo_rl.backends.compiler.compilation import trace_loop
from nengo_rl.backends.compiler.loop import LoopInput
from nengo_rl.backends.internals.jax_api import has_nvidia_gpu

from helpers import assert_matches_reference, run_process, simulate, wire_actor_critic


def create_channel(neuron_type=None, rule_type=None):
    with nengo.Network(seed=0) as network:
        network.config[nengo.Ensemble].neuron_type = neuron_type or nengo.LIFRate()
        pre, post = nengo.Ensemble(40, 2), nengo.Ensemble(30, 2)
        nengo.Connection(nengo.Node(WhiteSignal(1, 5, seed=1), size_out=2), pre)
        solver = nengo.solvers.LstsqL2(weights=getattr(rule_type, "modifies", None) == "weights")
        connection = nengo.Connection(pre, post, learning_rule_type=rule_type, solver=solver)
        if isinstance(rule_type, nengo.PES | nengo.RLS):
            nengo.Connection(post, connection.learning_rule)
        nengo.Probe(post, synapse=0.02)
        if rule_type:
            nengo.Probe(connection.learning_rule, "delta", sample_every=0.0075)
    return network


@pytest.mark.parametrize(
    "neuron_type",
    [
        nengo.LIFRate(),
        nengo.AdaptiveLIFRate(),
        nengo.Tanh(),
        nengo.LIF(),
        nengo.LIF(tau_rc=0.002),
        nengo.AdaptiveLIF(),
        nengo.SpikingRectifiedLinear(),
        nengo_rl.ExactLIF(),
    ],
    ids=repr,
)
def test_neuron_types_match_the_reference(neuron_type):
    assert_matches_reference(
        create_channel(neuron_type), 300, 0.02 if isinstance(neuron_type, nengo_rl.ExactLIF) else 1e-9
    )


@pytest.mark.parametrize("rule_type", [nengo.PES(), nengo.RLS(), nengo.BCM(), nengo.Oja(), nengo.Voja()], ids=repr)
def test_learning_rules_match_the_reference(rule_type):
    assert_matches_reference(create_channel(rule_type=rule_type), 200, 1e-8)


def test_processes_and_synapses_match_the_reference_without_host_calls():
    with nengo.Network(seed=0) as network:
        for process in (
            WhiteNoise(seed=1),
            FilteredNoise(),
            BrownNoise(),
            Piecewise({0.01: 1, 0.5: -2}),
            Piecewise({0: 0, 2: 1}, "linear"),
        ):
            source = nengo.Node(process)
            for synapse in (None, 0, nengo.Alpha(0.01), nengo.Triangle(0.01), nengo.LinearFilter([1, 2], [0.1, 1])):
                nengo.Probe(source, synapse=synapse)
    assert_matches_reference(network, 2500, 1e-8)
    with nengo_rl.Simulator(network, progress_bar=False) as simulator:
        assert simulator.host_operators == []


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_random_graphs_of_slices_match_the_reference(seed):
    rng = np.random.default_rng(seed)
    with nengo.Network() as network:
        nodes = [nengo.Node(lambda t: np.sin(50 * t * np.arange(1, 25)))]
        for _ in range(5):
            nodes.append(nengo.Node(size_in=24))
            for _ in range(3):
                choices = (slice(0, 12), slice(12, 24), slice(None, None, -2), list(rng.integers(24, size=12)))
                pre, post = nodes[rng.integers(len(nodes) - 1)], nodes[-1]
                transform = {"transform": rng.normal(size=(12, 12))} if rng.random() < 0.3 else {}
                # Nengo refuses repeated indices together with a transform.
                pre_index, post_index = (choices[index] for index in rng.integers(4 - len(transform), size=2))
                nengo.Connection(
                    pre[pre_index], post[post_index], synapse=[None, 0, 0.005][rng.integers(3)], **transform
                )
            nengo.Probe(nodes[-1])
    assert_matches_reference(network, 20, 1e-5)


def test_spa_model_is_merged_and_matches_the_reference():
    with spa.Network(seed=0) as network:
        network.config[nengo.Ensemble].neuron_type = nengo.LIFRate()
        stimulus, result = spa.Transcode(lambda t: "A" if t < 0.05 else "B", output_vocab=16), spa.State(16)
        stimulus * stimulus >> result
        nengo.Probe(result.output, synapse=0.01)
    assert_matches_reference(network, 100, 1e-3)
    with nengo_rl.Simulator(network, progress_bar=False) as simulator:
        assert len(simulator.host_operators) == 1
        assert len(simulator.execution.plan.program.instructions) < 30 < len(network.all_ensembles)


def test_unknown_operators_run_on_the_host():
    class LeakyTanh(nengo.Tanh):
        def step(self, dt, J, output):
            output[...] = 0.5 * output + np.tanh(J)

    class Doubling(nengo.synapses.Synapse):
        def make_state(self, shape_in, shape_out, dt, dtype=None, y0=None):
            return {"total": np.zeros(shape_out)}

        def make_step(self, shape_in, shape_out, dt, rng, state):
            return lambda t, x: 2 * np.add(state["total"], x, out=state["total"])

    with create_channel(LeakyTanh()) as network:
        nengo.Probe(network.ensembles[0], synapse=Doubling())
    assert_matches_reference(network, 50, 1e-4)


def test_actor_critic_matches_the_reference():
    with wire_actor_critic() as network:
        nengo.Probe(network.agent.value)
        nengo.Probe(network.agent.connection, "weights", sample_every=5)
    assert_matches_reference(network, 200, 0.01, dt=0.05)


def test_runs_can_be_split_pickled_and_reset():
    network = create_channel(nengo.LIF())
    (expected,) = simulate(network, 60)
    with nengo_rl.Simulator(network, progress_bar=False) as simulator:
        simulator.run_steps(29)
        simulator.step()
        with pickle.loads(pickle.dumps(simulator)) as copy:
            copy.run(0.03)
            np.testing.assert_array_equal(copy.data[copy.model.probes[0]], expected)
            np.testing.assert_allclose(copy.trange(), np.arange(1, 61) * 0.001)
        simulator.reset()
        simulator.run_steps(60)
        np.testing.assert_array_equal(simulator.data[network.probes[0]], expected)


def test_host_calls_stay_on_the_calling_thread_and_raise_their_own_errors():
    threads = set()

    def check_time(t, x):
        threads.add(threading.current_thread())
        if t > 1:
            raise KeyError("late")

    with wire_actor_critic() as network:
        nengo.Connection(network.agent.value, nengo.Node(check_time, size_in=1, size_out=0))
    with nengo_rl.Simulator(network, dt=0.05, progress_bar=False) as simulator:
        with pytest.raises(KeyError, match="late"):
            simulator.run(10)
        assert simulator.n_steps == 20
    assert threads == {threading.current_thread()}


def test_interrupt_ends_a_run_after_a_whole_step():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with nengo.Network() as network:
        probe = nengo.Probe(nengo.Node(lambda t: (t > 0.0095 and os.kill(os.getpid(), signal.SIGINT)) or t, size_out=1))
    with nengo_rl.Simulator(network, progress_bar=False) as simulator, pytest.raises(KeyboardInterrupt):
        simulator.run(1)
    assert len(simulator.data[probe]) == simulator.n_steps == 10


@pytest.mark.skipif(has_nvidia_gpu(), reason="A GPU is present")
def test_missing_device_is_an_error():
    with pytest.raises(ValueError, match="device='gpu' is not available"):
        nengo_rl.Simulator(nengo.Network(), device="gpu")


def test_second_process_loads_the_compiled_loop_and_leaves_jax_unchanged(tmp_path):
    script = """
import jax, jax.monitoring
before = dict(jax.config.values)
import nengo_rl
jax.monitoring.register_event_listener(lambda event, **_: event.endswith("cache_hits") and print("hit"))
nengo_rl.Agent("CartPole-v1", neuron_count=100).train(10)
print([name for name in before if before[name] != jax.config.values[name]])
"""
    outputs = [
        run_process(sys.executable, "-c", script, env=os.environ | {"NENGO_RL_CACHE_DIR": str(tmp_path)})
        for _ in range(2)
    ]
    assert [output.stdout.split() for output in outputs] == [["[]"], ["hit", "[]"]]
    assert outputs[1].stderr == ""


@pytest.mark.parametrize(
    ("env_id", "model"), [("nengo_rl/PongMidHard-v0", "stqn"), ("nengo_rl/PongMidHard-v0", "actor-critic")]
)
def test_batched_program_lowers_for_cuda(env_id, model):
    agent = nengo_rl.Agent(env_id, model=model, compile_environment=True)
    runner = agent._runner.simulator.execution.runner
    arrays = (runner.state, [], runner.constants, [], [])
    batched = jax.tree.map(lambda array: jax.ShapeDtypeStruct((8, *array.shape), array.dtype), arrays)
    types = LoopInput(*batched, *[jax.ShapeDtypeStruct((), np.int32)] * 4)
    module = trace_loop(runner.plan.program, "gpu", True, types).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in module
    assert "callback" not in module
