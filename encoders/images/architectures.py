"""The convolutional networks of the state regressor, built from layers that NengoDL can convert."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.dl_compat import import_tensorflow
from nengo_rl.backends.seeds import derive_seed

tf: Any = import_tensorflow()
layers = tf.keras.layers

# (filters, kernel size, stride) of each convolution
THESIS_CONVOLUTIONS = ((16, 4, 2), (16, 3, 1), (32, 3, 2), (32, 3, 1), (64, 3, 2), (64, 3, 1))
# At this stride, the triangular filter preserves the centroid of an image.
TRIANGLE, TRIANGLE_STRIDE = np.array([1, 2, 3, 2, 1]) / 9, 3
GRADIENT = np.array([-1, -1, 0, 1, 1]) / 3
MOMENT_DEGREES = (5, 1)  # Vertical and horizontal


def create_initializer(*seed_keys: int | str) -> Any:
    return tf.keras.initializers.GlorotUniform(derive_seed(*seed_keys))


def create_filters(channel_count: int) -> NDArray:
    """Return a Conv2D kernel for frame differences that are followed by a static channel.

    ON and OFF filters smooth each channel. The others add a difference, or the vertical gradient,
    to the horizontal gradient of either sign: rectified, they signal the direction of motion or
    the tilt of an edge, wherever it is.
    """
    smoothing = np.multiply.outer(np.outer(TRIANGLE, TRIANGLE), np.eye(channel_count))
    horizontal = np.multiply.outer(np.outer(TRIANGLE, GRADIENT), np.eye(channel_count)[-1])[..., None]
    modulations = np.concatenate([smoothing[..., :-1], horizontal.swapaxes(0, 1), 0 * horizontal], axis=-1)
    return np.concatenate([smoothing, -smoothing, modulations + horizontal, modulations - horizontal], axis=-1)


def create_moment_matrix(height: int, width: int, channel_count: int) -> NDArray:
    """Return the weights that project each channel of a flattened image on Legendre polynomials."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    return np.kron(np.polynomial.legendre.legvander2d(y.ravel(), x.ravel(), MOMENT_DEGREES), np.eye(channel_count))


def create_moment_network(image_shape: tuple[int, ...], action_size: int, state_size: int) -> Any:
    """Read the state linearly from the spatial moments of the feature maps, and from the actions.

    The filters are fixed. Moments are linear in an object's position, so the network generalizes to positions that its
    data never reached. Without biases, the background evokes no activity, and so no spike noise.
    """
    images, actions = tf.keras.Input(image_shape), tf.keras.Input((action_size,))
    filters = create_filters(image_shape[-1])
    maps = layers.Conv2D(
        filters.shape[-1],
        len(TRIANGLE),
        TRIANGLE_STRIDE,
        activation="relu",
        use_bias=False,
        kernel_initializer=tf.constant_initializer(filters),
    )(images)
    matrix = create_moment_matrix(*maps.shape[1:])
    moments = layers.Dense(
        matrix.shape[1], use_bias=False, trainable=False, kernel_initializer=tf.constant_initializer(matrix)
    )
    features = layers.Concatenate()([moments(layers.Flatten()(maps)), actions])
    return tf.keras.Model([images, actions], layers.Dense(state_size, kernel_initializer="zeros")(features))


def create_thesis_network(image_shape: tuple[int, ...], state_size: int, seed: int) -> Any:
    """Six convolutional layers and one dense layer. The thesis does not give their sizes."""
    maps = images = tf.keras.Input(image_shape)
    for index, specification in enumerate(THESIS_CONVOLUTIONS):
        maps = layers.Conv2D(*specification, activation="relu", kernel_initializer=create_initializer(seed, index))(
            maps
        )
    features = layers.Flatten()(maps)
    return tf.keras.Model(
        [images], layers.Dense(state_size, kernel_initializer=create_initializer(seed, "output"))(features)
    )
