"""Behavior in which nengo_rl.Simulator, with its defaults, must agree with nengo.Simulator."""

import threading

import gymnasium as gym
import jax
import nengo
import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from nengo.processes import BrownNoise, FilteredNoise, Piecewise, PresentInput, WhiteNoise, WhiteSignal

import nengo_rl
from nengo_rl.backends import KernelProcess
from nengo_rl.backends.compiler import host
from nengo_rl.backends.neurons import BernoulliSpiking

from helpers import assert_matches_reference, simulate

SIMULATOR_TYPES = (nengo.Simulator, nengo_rl.Simulator)
NEURON_TYPES = (
    nengo.LIF(),
    nengo.LIFRate(),
    nengo.AdaptiveLIF(),
    nengo.SpikingRectifiedLinear(),
    nengo.Sigmoid(),
    nengo.Izhikevich(),
    nengo.RegularSpiking(nengo.Tanh()),
)
INPUTS = (
    WhiteNoise(scale=False),
    FilteredNoise(scale=False),
    BrownNoise(seed=1),
    WhiteSignal(1, 20),
    Piecewise({0.005: [1, -1], 0.02: [0, 0.5]}),
    PresentInput([[0.5, 0], [0, -0.5]], 0.007),
    lambda t: (np.sin(100 * t), t),
    [0.3, -0.2],
)
SYNAPSES = (0, 0.005, nengo.Alpha(0.003), nengo.Triangle(0.004), nengo.LinearFilter([1, 2], [0.1, 1, 3]))
RULE_TYPES = (None, nengo.PES(1e-3), nengo.RLS(), nengo.Voja(), nengo.BCM(), nengo.Oja())


def create_random_network(rng):
    """Return a network, and the (object, name) of signals that can be edited."""

    def choose(options):
        return options[rng.integers(len(options))]

    with nengo.Network(seed=int(rng.integers(1000))) as network:
        sources, editable = [nengo.Node(choose(INPUTS), size_out=2) for _ in range(2)], []
        for _ in range(2):
            noise = choose([None, WhiteNoise(scale=False)])
            cells = nengo.Ensemble(int(rng.integers(5, 12)), 2, neuron_type=choose(NEURON_TYPES), noise=noise)
            nengo.Connection(choose(sources), cells, synapse=choose((None, *SYNAPSES)))
            sources.append(cells)
            editable += [(cells, "encoders"), (cells.neurons, "bias")]
            editable += [(cells.neurons, name) for name in cells.neuron_type.state]
        rule_type = choose(RULE_TYPES)
        solver = nengo.solvers.LstsqL2(weights=getattr(rule_type, "modifies", None) == "weights")
        learned = nengo.Connection(*sources[2:], synapse=choose(SYNAPSES), learning_rule_type=rule_type, solver=solver)
        if isinstance(rule_type, nengo.PES | nengo.RLS):
            nengo.Connection(choose(sources), learned.learning_rule)
        function = nengo.Node(choose([None, lambda t, x: np.tanh(x)]), size_in=2)
        decoded = nengo.Connection(sources[3], function, synapse=choose((None, *SYNAPSES)))
        nengo.Connection(function[::-1], sources[2], transform=0.2, synapse=choose(SYNAPSES))
        for target in (*sources, function, sources[3].neurons):
            nengo.Probe(target, synapse=choose([None, 0.01]), sample_every=choose([None, 0.0025]))
    return network, [*editable, (learned, "weights"), (decoded, "weights")]


@settings(max_examples=6)
@given(seed=st.integers(0, 1000))
def test_random_networks_agree_through_runs_resets_and_edits(seed):
    rng = np.random.default_rng(seed)
    network, editable = create_random_network(rng)
    actions, results = rng.integers([5, 1000], size=(12, 2)).tolist(), []
    for simulator_type in SIMULATOR_TYPES:
        observed = []
        # Nengo's optimizer seeds the processes in an order that varies between builds.
        with simulator_type(network, progress_bar=False, optimize=False) as simulator:
            for action, value in [*actions, (0, 9)]:
                owner, name = editable[value % len(editable)]
                signal = simulator.model.sig[owner][name]
                if action == 0:
                    simulator.run_steps(1 + value % 30)
                elif action == 1:
                    simulator.step()
                elif action == 2:
                    simulator.reset(seed=value if value % 2 else None)
                else:
                    if simulator_type is nengo.Simulator and signal.readonly:
                        simulator.signals[signal].base.setflags(write=True)
                        simulator.signals[signal].setflags(write=True)
                    simulator.signals[signal] *= 0.5
                observed += [simulator.time, simulator.signals[signal].copy()]
                observed += [simulator.data[probe] for probe in network.probes]
        results.append(observed)
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


def test_ill_conditioned_objects_agree():
    with nengo.Network(seed=0) as network:
        stimulus = nengo.Node(1.0)
        butterworth = nengo.LinearFilter(*scipy.signal.butter(4, 2, fs=1000), analog=False)
        nengo.Probe(stimulus, synapse=butterworth)
        slow = nengo.Ensemble(5, 1, neuron_type=nengo.LIF(tau_rc=1e6))
        learned = nengo.Connection(slow, nengo.Node(size_in=1), learning_rule_type=nengo.PES(1e-8))
        nengo.Connection(stimulus, slow)
        nengo.Connection(stimulus, learned.learning_rule)
        nengo.Probe(slow.neurons)
        nengo.Probe(learned, "weights")
    assert_matches_reference(network, 3000, 1e-6)
    gains, spikes, weights = simulate(network, 3000)
    assert gains[-1] == pytest.approx(1, abs=1e-3)
    assert spikes.any()
    assert np.sum(weights[0] - weights[-1]) == pytest.approx(1e-8 * 0.001 * spikes.sum() / 5, rel=0.01)


def test_unseeded_processes_draw_nengos_streams():
    with nengo.Network(seed=3) as network:
        cells = nengo.Ensemble(10, 1, noise=WhiteNoise())
        nengo.Connection(nengo.Node(WhiteSignal(1, 9)), cells)
        nengo.Probe(cells, synapse=0.01)
    assert_matches_reference(network, 50, 1e-9)


def test_reset_reseeds_stochastic_neurons():
    class HostPoisson(nengo.PoissonSpiking):
        pass

    with nengo.Network(seed=0) as network:
        for neuron_type in (nengo.PoissonSpiking, nengo.StochasticSpiking, HostPoisson):
            nengo.Probe(nengo.Ensemble(20, 1, neuron_type=neuron_type(nengo.LIFRate())).neurons)
        cells = nengo.Ensemble(20, 1, neuron_type=BernoulliSpiking(0.001), gain=[1] * 20, bias=[0.5] * 20)
        nengo.Probe(cells.neurons)
    runs = []
    with nengo_rl.Simulator(network, progress_bar=False) as simulator:
        for seed in (None, 5, 1):
            simulator.reset(seed=seed)
            simulator.run_steps(50)
            runs.append([simulator.data[probe] for probe in network.probes])
    for first, other, repeated in zip(*runs, strict=True):
        np.testing.assert_array_equal(first, repeated)
        assert not np.array_equal(first, other)


@pytest.mark.parametrize("is_deferred", [False, True])
def test_node_reads_the_current_state_and_its_writes_persist(monkeypatch, is_deferred):
    if is_deferred:  # Every call appears to arrive on one of XLA's threads.
        monkeypatch.setattr(host, "_hosts_by_thread", type("Unfindable", (dict,), {"get": lambda *_: None})())
    call_times = []

    def decay_weights(t, x):
        call_times.append(t)
        weights = simulator.signals[simulator.model.sig[connection]["weights"]]
        if simulator.n_steps % 3 == 0:
            weights *= 0.5
        return [simulator.time, len(simulator.data[probe]), simulator.data[probe][-1:].sum()]

    with nengo.Network(seed=0) as network:
        cells, output = nengo.Ensemble(20, 1), nengo.Node(size_in=1)
        node = nengo.Node(decay_weights, size_in=1, size_out=3)
        nengo.Connection(nengo.Node(lambda t: 0.5), node, synapse=None)
        nengo.Connection(node[0], cells, synapse=None)  # The Node runs before the weights are read.
        connection = nengo.Connection(cells, output, function=lambda x: 1)
        probe = nengo.Probe(output)
        nengo.Probe(node)
    results = []
    for simulator_type in SIMULATOR_TYPES:
        with simulator_type(network, progress_bar=False, optimize=False) as simulator:
            weights = simulator.signals[simulator.model.sig[connection]["weights"]]
            if simulator_type is nengo.Simulator:
                weights.base.setflags(write=True)
                weights.setflags(write=True)
            simulator.run_steps(20)
            results.append([weights.copy(), *(simulator.data[each] for each in network.probes)])
    assert call_times[:20] == call_times[20:]
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_signals_of_the_last_step_can_be_read_and_sparse_weights_edited():
    with nengo.Network(seed=0) as network:
        cells, output = nengo.Ensemble(10, 2, neuron_type=nengo.LIFRate()), nengo.Node(size_in=2)
        nengo.Connection(nengo.Node(WhiteSignal(1, 9), size_out=2), cells)
        transform = nengo.Sparse((2, 2), indices=[[0, 1]], init=[2.0])
        sparse = nengo.Connection(nengo.Node([1, 3]), output, transform=transform, synapse=None)
        probes = nengo.Probe(cells.neurons), nengo.Probe(output)
    with nengo_rl.Simulator(network, progress_bar=False) as simulator:
        rates = simulator.signals[simulator.model.sig[cells.neurons]["out"]]
        simulator.run_steps(9)
        np.testing.assert_allclose(rates, simulator.data[probes[0]][-1])
        simulator.signals[simulator.model.sig[sparse]["weights"]].data[:] = 5
        simulator.step()
        np.testing.assert_allclose(rates, simulator.data[probes[0]][-1])
    assert rates.any()
    assert simulator.data[probes[1]][-2:].tolist() == [[6, 0], [15, 0]]


@pytest.mark.parametrize("has_probe", [False, True])
def test_nan_raises(has_probe):
    with nengo.Network(seed=0) as network:
        unstable, cells = nengo.Node(size_in=1), nengo.Ensemble(20, 1)
        nengo.Connection(nengo.Node(1.0), unstable)
        nengo.Connection(unstable, unstable, transform=3)
        nengo.Connection(unstable, cells)
        if has_probe:
            nengo.Probe(cells.neurons, "voltage")
    with pytest.raises(FloatingPointError, match="NaN"):
        simulate(network, 3000)


def test_step_whose_node_raises_is_neither_counted_nor_probed():
    failures = [ConnectionError()]

    def fail_once(t):
        if t > 0.0105 and failures:
            raise failures.pop()
        return 1.0

    with nengo.Network() as network:
        nengo.Probe(nengo.Node(fail_once), synapse=0.01)
    with nengo_rl.Simulator(network, progress_bar=False) as simulator:
        with pytest.raises(ConnectionError):
            simulator.run(1)
        assert simulator.n_steps == len(simulator.data[network.probes[0]]) == 10
        simulator.run_steps(5)
    np.testing.assert_allclose(simulator.data[network.probes[0]], simulate(network, 15, nengo.Simulator)[0])


@pytest.mark.parametrize(("dtype", "is_enabled"), [("float32", True), (None, False)])
def test_nodes_have_the_users_jax_precision(dtype, is_enabled):
    with nengo.Network() as network:
        nengo.Probe(nengo.Node(lambda t: jax.config.jax_enable_x64 * 1.0))
    with jax.enable_x64(is_enabled):
        assert simulate(network, 3, dtype=dtype)[0].tolist() == [[is_enabled]] * 3


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_step_counter_passes_2_to_the_31(dtype):
    def compute_remainder(step, key):
        return {"output": jax.numpy.stack([step % 7, jax.random.uniform(key)])}

    with nengo.Network() as network:
        probe = nengo.Probe(nengo.Node(KernelProcess(compute_remainder, 0, 2, seed=0)))
    with nengo_rl.Simulator(network, progress_bar=False, dtype=dtype) as simulator:
        for first_step in (0, 2**31 - 3, 2**32):
            simulator.signals[simulator.model.step] = first_step
            simulator.run_steps(5)
            assert simulator.n_steps == first_step + 5
            assert simulator.data[probe][-5:, 0].tolist() == [(first_step + n) % 7 for n in range(1, 6)]
    assert len(set(simulator.data[probe][:, 1])) == 15


def test_environment_and_nodes_run_on_the_calling_thread():
    threads = set()

    def record_thread(value):
        threads.add(threading.current_thread())
        return value

    nengo_rl.Agent(gym.wrappers.TransformReward(gym.make("CartPole-v1"), record_thread), seed=0).train(5000)
    with nengo.Network(seed=0) as network:  # XLA runs this product on its thread pool.
        source, target = nengo.Node(lambda t: [record_thread(t)] * 4096), nengo.Node(size_in=62 * 62 * 8)
        transform = nengo.Convolution(8, (64, 64, 1))
        nengo.Connection(source, target, transform=transform, synapse=None)
        nengo.Connection(target[:9], nengo.Node(lambda t, x: record_thread(x), size_in=9), synapse=None)
        nengo.Probe(network.nodes[-1])
    assert_matches_reference(network, 20, 1e-9)
    assert threads == {threading.current_thread()}
