"""Art-Critic, the thesis's A2C baseline (sections 3.1 and 3.3), in Keras."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.dl_compat import import_tensorflow
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.benchmarks.baselines.features import FeatureEncoder, get_code_options
from nengo_rl.benchmarks.baselines.python_runner import PythonRunner
from nengo_rl.config import ArtCriticConfig
from nengo_rl.encoders.images import GridCellLayer, SSPLayer
from nengo_rl.encoders.images.architectures import create_initializer
from nengo_rl.envs.driver import FEEDBACK_SIZE
from nengo_rl.runtime.runner import Mode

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


def create_image_network(image_shape: tuple[int, ...], output_size: int, config: ArtCriticConfig, seed: int) -> Any:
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


def compute_return_terms(rewards: list[float], discount: float, is_terminal: bool) -> tuple[NDArray, NDArray]:
    """Return each step's discounted reward sum, and the weight of the last state's value in its return."""
    sums = np.array([np.polyval(rewards[index:][::-1], discount) for index in range(len(rewards))])
    return sums, discount ** np.arange(len(rewards), 0, -1) * (not is_terminal)


class ArtCriticRunner(PythonRunner):
    """Updates separate actor and critic networks after each `rollout_length` steps or episode end."""

    def __init__(self, env: gym.Env, config: ArtCriticConfig, mode: Mode) -> None:
        super().__init__(env, config)
        if len(self.driver.actions.counts) != 1:
            raise ValueError(f"Art-Critic needs one discrete action variable, got {env.action_space}")
        self._config, self._mode = config, mode
        reads_images = config.image_encoder != "regressor"
        self._encoder = FeatureEncoder(
            "raw" if reads_images else config.encoder,
            self.driver.observations,
            derive_seed(config.seed, "encoder"),
            mode == "train",
        )
        self.actor, self.critic = (
            create_image_network(env.observation_space.shape or (), size, config, seed)
            if reads_images
            else create_perceptron(self._encoder.size, size, seed)
            for size, seed in (
                (self.driver.actions.counts[0], derive_seed(config.seed, "actor")),
                (1, derive_seed(config.seed, "critic")),
            )
        )
        self._weights = self.actor.trainable_variables + self.critic.trainable_variables
        self._optimizer = tf.keras.optimizers.Adam(config.adam_rate)
        self._optimizer.build(self._weights)
        self._variables = {
            f"weight_{index}": variable for index, variable in enumerate(self.actor.variables + self.critic.variables)
        }
        self._variables |= {f"adam_{index}": variable for index, variable in enumerate(self._optimizer.variables)}
        rows = tf.TensorSpec((None, self._encoder.size))
        self._compute_logits = tf.function(
            self.actor, autograph=False, jit_compile=not reads_images
        ).get_concrete_function(rows)
        self._update = tf.function(
            self._apply_gradients,
            input_signature=(rows, tf.TensorSpec((3, None))),
            autograph=False,
            jit_compile=not reads_images,
        )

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
                advantages**2 - chosen * tf.stop_gradient(advantages) - self._config.entropy_weight * entropy
            )
        self._optimizer.apply_gradients(zip(tape.gradient(loss, self._weights), self._weights, strict=True))

    def get_state(self) -> dict[str, NDArray]:
        return {name: variable.numpy() for name, variable in self._variables.items()} | self._encoder.get_state()

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        for name, variable in self._variables.items():
            variable.assign(state[name])
        self._encoder.set_state(state)

    def start_episode(self) -> None:
        self._encoder.start_episode()
        self._features = [self._encoder.encode(self.driver.output[:-FEEDBACK_SIZE])]
        self._actions: list[float] = []
        self._rewards: list[float] = []

    def select_action(self) -> list[float]:
        logits = self._compute_logits(tf.constant(self._features[-1][None])).numpy()[0]
        self._actions.append(
            int(np.argmax(logits + (self._mode != "deterministic") * self.rng.gumbel(size=logits.size)))
        )
        return self._actions[-1:]

    def observe_transition(self) -> None:
        *observation, reward, is_terminal, _ = self.driver.output
        self._features.append(self._encoder.encode(observation))
        self._rewards.append(reward)
        if len(self._rewards) == self._config.rollout_length or self.driver.needs_reset:
            if self._mode == "train":
                terms = compute_return_terms(self._rewards, self._config.discount, bool(is_terminal))
                self._update(np.stack(self._features), np.array([self._actions, *terms], np.float32))
            self._features, self._actions, self._rewards = self._features[-1:], [], []
