import jax
import nengo
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nengo_rl
from nengo_rl.backends.sparse import SparseInputDense, find_nonzero

from helpers import add_sequence, simulate

find_compiled = jax.jit(find_nonzero, static_argnums=1)


@given(indices=st.sets(st.integers(0, 99), max_size=40))
def test_find_nonzero_equals_numpy(indices):
    vector = np.zeros(100)
    vector[list(indices)] = -0.5
    slots, count = find_compiled(vector, 12)
    assert count == len(indices)
    assert slots.tolist() == (sorted(indices) + [100] * 12)[:12]


def create_product(inputs, weights, max_spike_count):
    with nengo.Network() as network:
        output = nengo.Node(size_in=weights.shape[1])
        nengo.Connection(
            add_sequence(inputs, 0.001), output, transform=SparseInputDense(weights, max_spike_count), synapse=None
        )
        nengo.Probe(output)
    return network


@pytest.mark.parametrize("simulator_type", [nengo_rl.Simulator, nengo.Simulator])
def test_product_equals_the_dense_one_and_overflow_raises(simulator_type):
    rng = np.random.default_rng(0)
    inputs, weights = rng.normal(size=(20, 70)) * (rng.random((20, 70)) < 0.1), rng.normal(size=(70, 5))
    largest_count = int(np.count_nonzero(inputs, axis=1).max())
    np.testing.assert_allclose(
        simulate(create_product(inputs, weights, largest_count), 20, simulator_type)[0], inputs @ weights, atol=1e-5
    )
    with pytest.raises(nengo.exceptions.SimulationError, match=f"max_spike_count={largest_count - 1}"):
        simulate(create_product(inputs, weights, largest_count - 1), 20, simulator_type)
