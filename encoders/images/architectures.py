"""The convolutional networks of the state regressor, built from layers that NengoDL can convert."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.dl_compat import import_tensorflow
from nengo_rl.backends.seeds import derive_seed

tf: Any = import_tensorflow()
layers = tf.keras.layers

# (filters, kernel size, stride) of each convolution
MOMENT_CONVOLUTIONS = ((8, 6, 2), (16, 3, 2))
THESIS_CONVOLUTIONS = ((16, 4, 2), (16, 3, 1), (32, 3, 2), (32, 3, 1), (64, 3, 2), (64, 3, 1))


def create_initializer(*seed_keys: int | str) -> Any:
    return tf.keras.initializers.GlorotUniform(derive_seed(*seed_keys))


def apply_convolutions(x: Any, specifications: tuple[tuple[int, int, int], ...], seed: int, *, use_bias: bool) -> Any:
    for index, (filters, size, stride) in enumerate(specifications):
        x = layers.Conv2D(filters, size, stride, activation="relu", use_bias=use_bias, kernel_initializer=create_initializer(seed, index))(x)
    return x


def create_moment_matrix(height: int, width: int, channel_count: int) -> NDArray:
    """Return the weights that sum each channel of a flattened image times 1, x, y and x y."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    return np.kron(np.stack([np.ones_like(x), x, y, x * y], axis=-1).reshape(-1, 4), np.eye(channel_count))


def create_moment_network(image_shape: tuple[int, ...], action_size: int, state_size: int, seed: int) -> Any:
    """Read the state linearly from the spatial moments of the feature maps, and from the actions.

    Moments are linear in an object's position, so the network generalizes to positions that its
    data never reached. Without biases, the background evokes no activity, and so no spike noise.
    """
    images, actions = tf.keras.Input(image_shape), tf.keras.Input((action_size,))
    maps = apply_convolutions(images, MOMENT_CONVOLUTIONS, seed, use_bias=False)
    matrix = create_moment_matrix(*maps.shape[1:])
    moments = layers.Dense(matrix.shape[1], use_bias=False, trainable=False, kernel_initializer=tf.constant_initializer(matrix))
    features = layers.Concatenate()([moments(layers.Flatten()(maps)), actions])
    return tf.keras.Model([images, actions], layers.Dense(state_size, kernel_initializer="zeros")(features))


def create_thesis_network(image_shape: tuple[int, ...], state_size: int, seed: int) -> Any:
    """Six convolutional layers and one dense layer. The thesis does not give their sizes."""
    images = tf.keras.Input(image_shape)
    features = layers.Flatten()(apply_convolutions(images, THESIS_CONVOLUTIONS, seed, use_bias=True))
    return tf.keras.Model([images], layers.Dense(state_size, kernel_initializer=create_initializer(seed, "output"))(features))
