import nengo_spa as spa
import numpy as np
import pytest

from nengo_rl import GridCellEncoder, SSPEncoder
from nengo_rl.encoders.channels import compute_channels

from helpers import mark_extra

pytestmark = mark_extra("tf_keras")


def create_pair(name):
    from nengo_rl.encoders.images import GridCellLayer, SSPLayer

    if name == "ssp":
        return SSPLayer(64, length_scale=10, seed=3), SSPEncoder(6, pointer_size=64, length_scale=10, seed=3)
    return GridCellLayer(64, length_scale=20, seed=3), GridCellEncoder(6, neuron_count=144, length_scale=20, seed=3)


@pytest.mark.parametrize("name", ["ssp", "grid"])
def test_layer_equals_the_nengo_encoder_and_spa_binding(name):
    layer, encoder = create_pair(name)
    inputs = np.random.default_rng(0).normal(0, 8, (5, 6)).astype(np.float32)
    pointers = layer(inputs).numpy()
    np.testing.assert_allclose(pointers, encoder.compute_pointers(inputs), atol=1e-5)
    first, *others = (
        spa.SemanticPointer(axis) ** float(x) for axis, x in zip(encoder.axis_vectors, inputs[0], strict=True)
    )
    np.testing.assert_allclose(pointers[0], np.prod([first, *others]).v, atol=1e-4)


@pytest.mark.parametrize("name", ["ssp", "grid"])
def test_layer_is_differentiable_and_serializable(tmp_path, name):
    from nengo_rl.encoders.images.layers import tf

    layer, inputs = create_pair(name)[0], tf.constant(np.random.default_rng(0).normal(size=(1, 6)), tf.float32)
    model = tf.keras.Sequential([tf.keras.Input((6,)), layer])
    (analytic,), (numeric,) = tf.test.compute_gradient(model, [inputs], delta=0.01)
    assert np.abs(numeric).max() > 0.01
    np.testing.assert_allclose(analytic, numeric, atol=1e-4)
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(tf.keras.models.load_model(tmp_path / "model.keras")(inputs), model(inputs))


def test_channels_are_signed_differences_and_the_newest_frame():
    frames = np.array([255, 0, 51], np.uint8).reshape(3, 1, 1)
    np.testing.assert_allclose(compute_channels(frames, background=255), [[[-1, 0.2, -0.8]]], rtol=1e-6)
