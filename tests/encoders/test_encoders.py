import nengo
import nengo_spa as spa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nengo_spa.algebras import HrrAlgebra

from nengo_rl import GridCellEncoder, OneHotEncoder, RawEncoder, SSPEncoder

from helpers import add_sequence, simulate


def probe_encoder(encoder, observations, target="neurons"):
    with nengo.Network() as network:
        network.add(encoder)
        nengo.Connection(add_sequence(observations, 0.05), encoder.input, synapse=None)
        nengo.Probe(getattr(encoder, target))
    return simulate(network, len(observations), dt=0.05)[0]


@pytest.mark.parametrize("encoder_type", [RawEncoder, SSPEncoder, GridCellEncoder])
@pytest.mark.parametrize(("dimensions", "sparsity"), [(1, 0.2), (4, 0.35), (8, 0.05)])
def test_sparsity_is_the_measured_fraction_of_active_neurons(encoder_type, dimensions, sparsity):
    observations = 50 + 7 * np.random.default_rng(0).exponential(size=(200, dimensions))
    spikes = probe_encoder(encoder_type(dimensions, sparsity=sparsity, seed=0), observations)
    assert np.mean(spikes > 0) == pytest.approx(sparsity, abs=0.015)


@pytest.mark.parametrize("encoder_type", [SSPEncoder, GridCellEncoder])
def test_pointer_is_the_binding_of_fractional_powers(encoder_type):
    encoder, algebra = encoder_type(3, neuron_count=400, observation_scale=2, length_scale=10, seed=0), HrrAlgebra()
    observations = np.random.default_rng(0).uniform(-20, 20, (10, 3))
    for observation, pointer in zip(observations, probe_encoder(encoder, observations, "pointer"), strict=True):
        x, y, z = (
            spa.SemanticPointer(axis.astype(float), algebra=algebra) ** (value / 2)
            for axis, value in zip(encoder.axis_vectors, observation, strict=True)
        )
        np.testing.assert_allclose(pointer, (x * y * z).v, atol=1e-4)


@pytest.mark.parametrize(("encoder_type", "options"), [(SSPEncoder, {"pointer_size": 64}), (GridCellEncoder, {})])
def test_spa_modules_unbind_and_compare_the_pointer(encoder_type, options):
    with spa.Network(seed=0) as network:
        encoder = encoder_type(2, neuron_count=400, observation_scale=1, **options)
        vocabulary = spa.Vocabulary(encoder.pointer.size_out, strict=False)
        offset, remainder, other = (
            spa.SemanticPointer(pointer) for pointer in encoder.compute_pointers([[3, 0], [0, 5], [40, -40]])
        )
        source = spa.Transcode(input_vocab=vocabulary, output_vocab=vocabulary)
        nengo.Connection(nengo.Node([3, 5]), encoder.input, synapse=None)
        nengo.Connection(encoder.pointer, source.input, synapse=None)
        for candidate in (remainder, other):
            sink = spa.Scalar()
            spa.dot(source * ~offset, candidate) >> sink
            nengo.Probe(sink.output, synapse=0.02)
    match, mismatch = (data[-1, 0] for data in simulate(network, 200))
    assert match > 0.85
    assert abs(mismatch) < 0.35


def test_grid_cell_field_has_sixfold_symmetry():
    encoder = GridCellEncoder(
        2, neuron_count=10, cells_per_module=10, length_scale=1, scale_range=1, sparsity=0.4, seed=0
    )
    axis = np.linspace(-4, 4, 401)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    center = points[encoder.compute_rates(points)[:, 3].argmax()]
    offsets = np.random.default_rng(0).uniform(-12, 12, (3000, 2)) @ [1, 1j]

    def correlate_rotation(degrees):
        rotations = (offsets, offsets * np.exp(1j * np.radians(degrees)))
        return np.corrcoef(
            [encoder.compute_rates(center + np.column_stack([z.real, z.imag]))[:, 3] for z in rotations]
        )[0, 1]

    assert min(map(correlate_rotation, (60, 120, 180))) > 0.99
    assert max(map(correlate_rotation, (30, 90))) < 0.3


@given(dimensions=st.integers(1, 12), seed=st.integers(0, 100))
def test_each_grid_module_is_a_regular_simplex(dimensions, seed):
    encoder, rank = GridCellEncoder(dimensions, neuron_count=48, seed=seed), min(dimensions, 4)
    for vertices in encoder.frequencies.reshape(rank + 1, 2, dimensions).swapaxes(0, 1):
        gram = vertices @ vertices.T
        np.testing.assert_allclose(gram / gram[0, 0], (1 + 1 / rank) * np.eye(rank + 1) - 1 / rank, atol=1e-9)


@pytest.mark.parametrize(
    ("dimensions", "options", "expected"), [(3, {}, 3), (24, {}, 4), (400, {}, 50), (8, {"input_fraction": 1}, 8)]
)
def test_modules_read_a_fraction_of_the_variables_and_cover_all(dimensions, options, expected):
    frequencies = GridCellEncoder(dimensions, seed=0, **options).frequencies
    is_read = frequencies.reshape(min(dimensions, 4) + 1, -1, dimensions).any(axis=0)
    assert set(is_read.sum(axis=1)) == {expected}
    assert is_read.sum(axis=0).min() >= 10


def test_steady_rates_predict_the_simulated_spikes():
    encoder = SSPEncoder(2, neuron_count=300, observation_scale=1, seed=0)
    rates = probe_encoder(encoder, [[0.5, -1]] * 100).mean(axis=0)
    np.testing.assert_allclose(rates, encoder.compute_rates([0.5, -1])[0], atol=0.5)


def test_symbols_bind_with_the_continuous_part():
    encoder = SSPEncoder(1, symbol_counts=[3], neuron_count=10, seed=0)
    first, second, third, fourth = map(spa.SemanticPointer, encoder.compute_pointers([[0, 0], [0, 2], [4, 0], [4, 2]]))
    assert abs(first.dot(second)) < 0.15
    assert (first * ~second).dot(third * ~fourth) == pytest.approx(1, abs=1e-4)


def test_one_hot_encoder_has_one_neuron_per_state():
    observations = [[x, symbol] for x in (-9, -1, 1, 9) for symbol in range(3)]
    spikes = probe_encoder(OneHotEncoder(1, symbol_counts=[3], bin_count=4, observation_scale=1), observations)
    np.testing.assert_array_equal(spikes > 0, np.eye(12))


@given(exponent=st.integers(-25, 25))
def test_calibration_finds_the_standard_score_in_any_unit(exponent):
    observations = np.random.default_rng(0).normal(3, 2, (300, 1))
    scores = probe_encoder(
        RawEncoder(1, neuron_count=5, calibration_steps=200), observations * 10.0**exponent, "scaled"
    )
    np.testing.assert_allclose(
        scores[200:], (observations[200:] - observations[:200].mean()) / observations[:200].std(), atol=1e-3
    )


def test_isolated_outlier_does_not_change_the_calibration():
    observations = np.random.default_rng(0).normal(size=(300, 1))
    observations[250] = 1e9
    scores = probe_encoder(RawEncoder(1, neuron_count=5, calibration_steps=200), observations, "scaled")
    assert scores[251:].std() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("create_encoder", "message"),
    [
        (lambda: GridCellEncoder(4, neuron_count=10**9), "limit of 1,000,000"),
        (lambda: GridCellEncoder(0, symbol_counts=[10**7]), "limit of 50,000,000"),
        (lambda: OneHotEncoder(8), "limit of 1,000,000"),
        (lambda: SSPEncoder(2, sparsity=float("nan")), "sparsity"),
        (lambda: RawEncoder(3, observation_scale=[1, 2]), "observation_scale must be 1 or 3"),
    ],
)
def test_invalid_arguments_are_refused(create_encoder, message):
    with pytest.raises(ValueError, match=message):
        create_encoder()
