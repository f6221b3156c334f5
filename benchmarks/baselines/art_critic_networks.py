"""The Keras networks of Art-Critic. Importing this module imports TensorFlow."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.dl_compat import import_tensorflow
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.benchmarks.baselines.features import get_code_options
from nengo_rl.encoders.images import GridCellLayer, SSPLayer
from nengo_rl.encoders.images.architectures import create_initializer
from nengo_rl.runtime.config import RunConfig

tf: Any = import_tensorflow()
HIDDEN_SIZES = (128, 256)
CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Filters, kernel size, stride: 3,136 outputs.


def create_perceptron(input_size: int, output_size: int, seed: int) -> Any:
    layers = [
        tf.keras.layers.Dense(size, activation, kernel_initializer=create_initializer(seed, index))
        for index, (size, activation) in enumerate(
            zip((*HIDDEN_SIZES, output_size), ("relu", "relu", None), strict=True)
        )
    ]
    return tf.keras.Sequential([tf.keras.Input((input_size,)), *layers])


def create_image_network(image_shape: tuple[int, ...], config: RunConfig, output_size: int, seed: int) -> Any:
    """Three convolutions with batch normalization, the optional pointer layer, and 512 dense units."""
    layers = tf.keras.layers
    stack = [tf.keras.Input((int(np.prod(image_shape)),)), layers.Reshape(image_shape)]
    for index, specification in enumerate(CONVOLUTIONS):
        stack += [
            layers.Conv2D(*specification, kernel_initializer=create_initializer(seed, index)),
            layers.BatchNormalization(),
            layers.ReLU(),
        ]
    stack.append(layers.Flatten())
    if config.image_encoder == "ssp-layer":
        layer_type = SSPLayer if config.encoder == "ssp" else GridCellLayer
        options = get_code_options(config.encoder, tf.keras.Sequential(stack).output_shape[-1])
        stack.append(layer_type(config.layer_pointer_size, seed=derive_seed(config.seed, "encoder"), **options))
    stack.append(layers.Dense(512, "relu", kernel_initializer=create_initializer(seed, "hidden")))
    return tf.keras.Sequential(
        [*stack, layers.Dense(output_size, kernel_initializer=create_initializer(seed, "output"))]
    )


class Learner:
    """Separate actor and critic networks, and their optimizer.

    Args:
        create_network: Returns a network, given its output size and a seed.
        is_compiled: Compile with XLA, which slows convolutions.
    """

    def __init__(
        self, create_network: Callable[[int, int], Any], action_count: int, config: RunConfig, is_compiled: bool
    ) -> None:
        self.actor = create_network(action_count, derive_seed(config.seed, "actor"))
        self.critic = create_network(1, derive_seed(config.seed, "critic"))
        self._entropy_weight = config.entropy_weight
        self._weights = self.actor.trainable_variables + self.critic.trainable_variables
        self._optimizer = tf.keras.optimizers.Adam(config.adam_rate)
        self._optimizer.build(self._weights)
        self.variables = {
            f"weight_{index}": variable for index, variable in enumerate(self.actor.variables + self.critic.variables)
        }
        self.variables |= {f"adam_{index}": variable for index, variable in enumerate(self._optimizer.variables)}
        rows, options = tf.TensorSpec(self.actor.input_shape), {"autograph": False, "jit_compile": is_compiled}
        self._call_actor = tf.function(self.actor, **options).get_concrete_function(rows)
        self.update_weights = tf.function(
            self._apply_gradients, input_signature=(rows, tf.TensorSpec((3, None))), **options
        )

    def compute_logits(self, features: NDArray) -> NDArray:
        return self._call_actor(tf.constant(features[None])).numpy()[0]

    def _apply_gradients(self, features: Any, rollout: Any) -> None:
        """Minimize A^2 - ln(pi(a)) A - entropy_weight H(pi), with A the n-step advantage."""
        actions, reward_sums, bootstrap_weights = tf.unstack(rollout)
        with tf.GradientTape() as tape:
            values, log_policy = (
                self.critic(features, training=True)[:, 0],
                tf.nn.log_softmax(self.actor(features, training=True)[:-1]),
            )
            advantages = reward_sums + bootstrap_weights * tf.stop_gradient(values[-1]) - values[:-1]
            chosen = tf.reduce_sum(log_policy * tf.one_hot(tf.cast(actions, tf.int32), log_policy.shape[1]), axis=1)
            entropy = -tf.reduce_sum(tf.exp(log_policy) * log_policy, axis=1)
            loss = tf.reduce_mean(
                advantages**2 - chosen * tf.stop_gradient(advantages) - self._entropy_weight * entropy
            )
        self._optimizer.apply_gradients(zip(tape.gradient(loss, self._weights), self._weights, strict=True))
