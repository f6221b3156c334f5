"""A convolutional network that estimates an environment's state from its recent frames."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.dl_compat import import_tensorflow
from nengo_rl.encoders.channels import compute_channels
from nengo_rl.encoders.images.architectures import create_moment_network, create_thesis_network

tf: Any = import_tensorflow()
BATCH_SIZE = 64
LEARNING_RATE = 1e-3
MAX_SHIFT = 0.38  # Fraction of the image width.
RIDGE_PENALTY = 1e-4  # Relative to the variance of each feature.


class Samples(NamedTuple):
    """Labelled observations. Row i of `stacks` holds the indices in `frames` of sample i's frames."""

    frames: NDArray
    stacks: NDArray
    actions: NDArray
    states: NDArray


def score_estimates(estimates: NDArray, states: NDArray) -> dict[str, list[float | None]]:
    """Return the error and R^2 of each state variable; R^2 is None for a constant one."""
    errors, variances = np.mean((estimates - states) ** 2, axis=0).tolist(), states.var(axis=0).tolist()
    return {
        "rms_error": [error**0.5 for error in errors],
        "r_squared": [1 - error / variance if variance else None for error, variance in zip(errors, variances, strict=True)],
    }


class StateRegressor:
    """The Keras model `model`, with its preprocessing and training.

    Args:
        variant: "moments" reads frame differences, the newest frame and the recent actions.
            "thesis" reads frame differences only.
        frame_shape: (time, height, width) of the observation's frames.

    Attributes:
        report: The validation errors; empty until the regressor is trained.
    """

    def __init__(self, variant: str, frame_shape: tuple[int, ...], action_size: int, state_size: int, seed: int = 0) -> None:
        self.variant, self.frame_shape, self.action_size, self.state_size = variant, tuple(frame_shape), action_size, state_size
        self.background, self.seed = 0.0, seed
        self.report: dict[str, Any] = {}
        frame_count, *size = frame_shape
        if variant == "thesis":
            self.model = create_thesis_network((*size, frame_count - 1), state_size, seed)
        else:
            self.model = create_moment_network((*size, frame_count), action_size + 1, state_size, seed)
        self._predict = tf.function(self.model, autograph=False)
        self.peak_activations = [1.0] * len(self.convolutions)

    @property
    def convolutions(self) -> list[Any]:
        return [layer for layer in self.model.layers if isinstance(layer, tf.keras.layers.Conv2D)]

    def prepare_inputs(self, frames: NDArray, actions: NDArray, shifts: ArrayLike = 0) -> list[NDArray]:
        """Return the inputs of `model` for observations whose frames were shifted by `shifts` pixels."""
        if self.variant == "thesis":
            return [compute_channels(frames)]
        offsets = np.broadcast_to(np.float32(shifts) / frames.shape[-1], actions.shape[:-1])
        return [compute_channels(frames, self.background), np.concatenate([actions, offsets[..., None]], axis=-1)]

    def estimate_state(self, observation: Mapping[str, NDArray]) -> NDArray:
        return self._predict(self.prepare_inputs(observation["frames"][None], observation["actions"][None])).numpy()[0]

    def iterate_batches(self, samples: Samples, indices: NDArray, rng: np.random.Generator | None) -> Iterator[tuple[list[NDArray], NDArray]]:
        """Yield inputs and states. With `rng`, the variant "moments" gets frames shifted sideways.

        The shift is an input too, so the model learns how the state moves with the image, and
        covers positions that the random policy never reached.
        """
        max_shift = int(MAX_SHIFT * self.frame_shape[-1]) * (self.variant != "thesis")
        for start in range(0, len(indices), BATCH_SIZE):
            batch = indices[start : start + BATCH_SIZE]
            shifts = rng.integers(-max_shift, max_shift + 1, len(batch)) if rng else np.zeros(len(batch), int)
            frames = np.stack([np.roll(samples.frames[stack], shift, axis=-1) for stack, shift in zip(samples.stacks[batch], shifts, strict=True)])
            yield self.prepare_inputs(frames, samples.actions[batch], shifts), samples.states[batch]

    def _evaluate(self, output: Any, batches: Iterable[tuple[list[NDArray], NDArray]], report_batch: Callable[[], None]) -> NDArray:
        function, values = tf.function(tf.keras.Model(self.model.inputs, output), autograph=False, reduce_retracing=True), []
        for inputs, _ in batches:
            values.append(function(inputs).numpy())
            report_batch()
        return np.concatenate(values)

    def _solve_output_layer(self, samples: Samples, rng: np.random.Generator, report_batch: Callable[[], None]) -> None:
        """Set the last layer by ridge regression. Gradient descent would take many epochs to get there."""
        layer = self.model.layers[-1]
        features = self._evaluate(layer.input, self.iterate_batches(samples, np.arange(len(samples.states)), rng), report_batch).astype(float)
        states, mean = samples.states, features.mean(axis=0)
        covariance = np.cov(features, rowvar=False, bias=True)
        penalty = RIDGE_PENALTY * np.diag(covariance.diagonal() + 1e-9)
        weights = np.linalg.solve(covariance + penalty, (features - mean).T @ states / len(states))
        layer.set_weights([weights, states.mean(axis=0) - mean @ weights])

    def fit(self, training: Samples, validation: Samples, epoch_count: int, report_batch: Callable[[], None] = lambda: None) -> None:
        """Minimize the squared error in standard deviations. `report_batch` can raise to abort."""
        rng, sample_count = np.random.default_rng(self.seed), len(training.states)
        self.background = float(np.median(training.frames[:: len(training.frames) // 100 + 1]))
        scale, variables = np.where(training.states.std(axis=0), training.states.std(axis=0), 1), self.model.trainable_variables
        optimizer = tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.CosineDecay(LEARNING_RATE, epoch_count * sample_count / BATCH_SIZE))

        @tf.function(autograph=False, reduce_retracing=True)
        def train_batch(inputs: Any, states: Any) -> None:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(((self.model(inputs) - states) / scale) ** 2)
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

        for _ in range(epoch_count):
            for inputs, states in self.iterate_batches(training, rng.permutation(sample_count), rng):
                train_batch(inputs, states)
                report_batch()
        if self.variant != "thesis":
            self._solve_output_layer(training, rng, report_batch)
        subset = list(self.iterate_batches(training, rng.permutation(sample_count)[:256], rng))
        self.peak_activations = [float(self._evaluate(layer.output, subset, report_batch).max()) or 1.0 for layer in self.convolutions]
        estimates = self._evaluate(self.model.output, self.iterate_batches(validation, np.arange(len(validation.states)), None), report_batch)
        self.report = {"training_samples": sample_count, "validation_samples": len(estimates)} | score_estimates(estimates, validation.states)

    def export_arrays(self) -> dict[str, NDArray]:
        """Return named arrays, without pickles, from which `import_arrays` restores the regressor."""
        arguments = {name: getattr(self, name) for name in ("variant", "frame_shape", "action_size", "state_size", "seed")}
        attributes = {name: getattr(self, name) for name in ("background", "peak_activations", "report")}
        weights = {f"weight_{index}": weight for index, weight in enumerate(self.model.get_weights())}
        return weights | {"metadata": np.array(json.dumps({"arguments": arguments, "attributes": attributes}))}

    @classmethod
    def import_arrays(cls, arrays: Mapping[str, NDArray]) -> Self:
        metadata = json.loads(arrays["metadata"].item())
        regressor = cls(**metadata["arguments"])
        regressor.background, regressor.peak_activations, regressor.report = (
            metadata["attributes"][name] for name in ("background", "peak_activations", "report")
        )
        regressor.model.set_weights([arrays[f"weight_{index}"] for index in range(len(arrays) - 1)])
        return regressor
