from contextlib import closing

import nengo
import numpy as np
import pytest
from nengo.builder import Model
from nengo.builder.learning_rules import SimBCM, SimOja, SimPES, SimRLS, SimVoja
from nengo.processes import FilteredNoise, WhiteNoise, WhiteSignal

import nengo_rl
from nengo_rl.backends.reference import ReferenceSimulator

from helpers import mark_extra

BACKENDS = ["jax", "nengo", pytest.param("nengo-dl", marks=mark_extra("nengo_dl"))]


class RandomWalk(nengo.Process):
    def make_step(self, shape_in, shape_out, dt, rng, state):
        position = np.zeros(shape_out)
        return lambda t, x: np.add(position, rng.normal(), out=position)


class HostPoisson(nengo.PoissonSpiking):
    pass


def create_simulator(backend, network, removed_types=()):
    if backend == "nengo-dl":
        from nengo_rl.backends.dl import DLSimulator, build_dl_model

        model = build_dl_model(network, 0.001)
    else:
        model = Model()
        model.build(network)
    model.operators[:] = [op for op in model.operators if not isinstance(op, removed_types)]
    if backend == "nengo-dl":
        return closing(DLSimulator(network, 0.001, model))
    simulator_type = nengo_rl.Simulator if backend == "jax" else ReferenceSimulator
    return simulator_type(None, model=model, progress_bar=False, optimize=backend == "jax")


@pytest.mark.parametrize("backend", BACKENDS)
def test_restarted_simulation_depends_only_on_the_seed(backend):
    with nengo.Network(seed=0) as network:
        sources = [nengo.Node(process) for process in (WhiteNoise(), FilteredNoise(seed=1), WhiteSignal(1, 9, seed=2))]
        sources.append(nengo.Node(RandomWalk(1, 1)))
        sources.append(nengo.Ensemble(20, 1, noise=WhiteNoise(scale=False)).neurons)
        neuron_types = [nengo.PoissonSpiking, nengo.StochasticSpiking] + [HostPoisson] * (backend != "nengo-dl")
        sources += [nengo.Ensemble(20, 1, neuron_type=type_(nengo.LIFRate())).neurons for type_ in neuron_types]
        probes = [nengo.Probe(source) for source in sources]
    runs = []
    with create_simulator(backend, network) as simulator:
        for seed in (3, 4, 3):
            simulator.run_until(None, 7)
            simulator.reset_signals((), seed)
            simulator.run_until(None, 32)
            assert simulator.n_steps == 32
            runs.append([simulator.data[probe][-32:] for probe in probes])
    for first, other, repeated in zip(*runs, strict=True):
        np.testing.assert_array_equal(first, repeated)
        assert not np.array_equal(first, other)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("removed_types", [(), (SimPES, SimRLS, SimBCM, SimOja, SimVoja)], ids=["learning", "frozen"])
def test_state_of_stock_rules_is_written_read_and_kept(backend, removed_types):
    with nengo.Network(seed=0) as network:
        network.config[nengo.Ensemble].neuron_type = nengo.LIFRate()
        pre, post, output = nengo.Ensemble(5, 1), nengo.Ensemble(4, 1), nengo.Node(size_in=1)
        connections = [
            nengo.Connection(pre.neurons, output, transform=np.zeros((1, 5)), learning_rule_type=nengo.PES()),
            nengo.Connection(pre, post, learning_rule_type=nengo.Voja()),
            *(
                nengo.Connection(pre.neurons, post.neurons, transform=np.eye(4, 5), learning_rule_type=rule_type)
                for rule_type in (nengo.BCM(), nengo.Oja())
            ),
        ]
        if backend != "nengo-dl":  # NengoDL has no builder for RLS.
            connections.append(nengo.Connection(pre, nengo.Node(size_in=1), learning_rule_type=nengo.RLS()))
        probe = nengo.Probe(output)
    with create_simulator(backend, network, removed_types) as simulator:
        signals = simulator.model.sig
        kept = [signals[post]["encoders"], *(signals[c]["weights"] for c in connections if c is not connections[1])]
        for connection in connections:
            kept += [
                signal for name, signal in signals[connection.learning_rule].items() if name in ("delta", "inv_gamma")
            ]
        values = {base: np.full(base.shape, (index + 1) / 1024) for index, base in enumerate(kept)}
        simulator.run_until(None, 3)
        simulator.write_signals(values)
        simulator.reset_signals(kept, 0)
        for base, value in values.items():
            np.testing.assert_array_equal(simulator.read_signal(base), value)
        simulator.run_until(None, 3)
        assert simulator.data[probe][-1] > 0
