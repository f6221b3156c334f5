"""A convolutional network that estimates an environment's state from its recent frames."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.dl_compat import import_tensorflow
from nengo_rl.encoders.channels import compute_channels
from nengo_rl.encoders.images.architectures import create_moment_network, create_thesis_network

tf: Any = import_tensorflow()
BATCH_SIZE = 64
BORDER_WIDTH = 3  # Pixels that the convolution does not weight fully.
RIDGE_PENALTY = 1e-5  # Relative to the variance of each feature.
MOVING_ERROR_RATIO = 0.25  # A variable moves with the image if knowing the shift cuts its error to this.

type Batches = Iterable[tuple[list[NDArray], NDArray]]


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
        "r_squared": [
            1 - error / variance if variance else None for error, variance in zip(errors, variances, strict=True)
        ],
    }


def sample_shifts(frames: NDArray, rng: np.random.Generator) -> NDArray:
    """Return one sideways shift per frame, in pixels, that keeps every changing column in view."""
    columns = np.flatnonzero(np.ptp(frames, axis=0).any(axis=0))
    width = frames.shape[-1]
    left, right = int(columns.min(initial=width // 2)), width - 1 - int(columns.max(initial=width // 2))
    return rng.integers(min(BORDER_WIDTH - left, 0), max(right - BORDER_WIDTH, 0) + 1, len(frames))


def solve_ridge(features: NDArray, targets: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the weights, the bias and each target's mean squared error."""
    mean = features.mean(axis=0, dtype=float)
    centered = features - mean
    covariance = centered.T @ centered
    weights = np.linalg.solve(covariance + RIDGE_PENALTY * np.diag(covariance.diagonal() + 1e-6), centered.T @ targets)
    return weights, targets.mean(axis=0) - mean @ weights, np.var(centered @ weights - targets, axis=0)


class StateRegressor:
    """The Keras model `model`, with its preprocessing and training.

    Args:
        variant: "moments" reads frame differences, the newest frame and the recent actions.
            "thesis" reads frame differences only.
        frame_shape: (time, height, width) of the observation's frames.

    Attributes:
        report: The validation errors; empty until the regressor is trained.
    """

    def __init__(
        self, variant: str, frame_shape: tuple[int, ...], action_size: int, state_size: int, seed: int = 0
    ) -> None:
        self.variant, self.frame_shape = variant, tuple(frame_shape)
        self.action_size, self.state_size = action_size, state_size
        self.background, self.seed = 0.0, seed
        self.report: dict[str, Any] = {}
        frame_count, *size = frame_shape
        if variant == "thesis":
            self.model = create_thesis_network((*size, frame_count - 1), state_size, seed)
        else:
            self.model = create_moment_network((*size, frame_count), action_size, state_size)
        self._predict = tf.function(self.model, autograph=False)
        self.peak_activations = [1.0] * len(self.convolutions)

    @property
    def convolutions(self) -> list[Any]:
        return [layer for layer in self.model.layers if isinstance(layer, tf.keras.layers.Conv2D)]

    def prepare_inputs(self, frames: NDArray, actions: NDArray) -> list[NDArray]:
        """Return the inputs of `model`."""
        return (
            [compute_channels(frames)]
            if self.variant == "thesis"
            else [compute_channels(frames, self.background), actions]
        )

    def estimate_state(self, observation: Mapping[str, NDArray]) -> NDArray:
        return self._predict(self.prepare_inputs(observation["frames"][None], observation["actions"][None])).numpy()[0]

    def iterate_batches(
        self, samples: Samples, indices: NDArray, report_batch: Callable[[], None], shifts: NDArray | None = None
    ) -> Batches:
        """Yield inputs and states. `shifts` moves each sample's frames sideways, in pixels."""
        for start in range(0, len(indices), BATCH_SIZE):
            batch = indices[start : start + BATCH_SIZE]
            frames = samples.frames[samples.stacks[batch]]
            if shifts is not None:
                frames = np.stack(
                    [np.roll(stack, shift, axis=-1) for stack, shift in zip(frames, shifts[batch], strict=True)]
                )
            yield self.prepare_inputs(frames, samples.actions[batch]), samples.states[batch]
            report_batch()

    def _evaluate(self, output: Any, batches: Batches) -> NDArray:
        function = tf.function(tf.keras.Model(self.model.inputs, output), autograph=False, reduce_retracing=True)
        return np.concatenate([function(inputs).numpy() for inputs, _ in batches])

    def _fit_by_regression(self, samples: Samples, rng: np.random.Generator, report_batch: Callable[[], None]) -> None:
        """Solve the last layer on shifted frames, which cover positions that the data never reached.

        A variable that moves with the image, such as a position, gets the shift as a covariate.
        The others do not, which makes them invariant to it.
        """
        layer, shifts = self.model.layers[-1], sample_shifts(samples.frames, rng)
        features = self._evaluate(
            layer.input, self.iterate_batches(samples, np.arange(len(shifts)), report_batch, shifts)
        )
        weights, bias, error = solve_ridge(features, samples.states)
        moving_weights, moving_bias, moving_error = solve_ridge(np.column_stack([features, shifts]), samples.states)
        is_moving = moving_error < MOVING_ERROR_RATIO * error
        layer.set_weights([np.where(is_moving, moving_weights[:-1], weights), np.where(is_moving, moving_bias, bias)])

    def _fit_by_gradient(
        self, samples: Samples, epoch_count: int, rng: np.random.Generator, report_batch: Callable[[], None]
    ) -> None:
        """Minimize the mean squared error with Adam."""
        optimizer, variables = tf.keras.optimizers.Adam(), self.model.trainable_variables

        @tf.function(autograph=False, reduce_retracing=True)
        def train_batch(inputs: Any, states: Any) -> None:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((self.model(inputs) - states) ** 2)
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

        for _ in range(epoch_count):
            for inputs, states in self.iterate_batches(samples, rng.permutation(len(samples.states)), report_batch):
                train_batch(inputs, states)

    def fit(
        self,
        training: Samples,
        validation: Samples,
        epoch_count: int = 3,
        report_batch: Callable[[], None] = lambda: None,
    ) -> None:
        """Train, and fill `report`. Only "thesis" uses `epoch_count`. `report_batch` can raise to abort."""
        rng, sample_count = np.random.default_rng(self.seed), len(training.states)
        self.background = float(np.median(training.frames[:: sample_count // 100 + 1]))
        if self.variant == "thesis":
            self._fit_by_gradient(training, epoch_count, rng, report_batch)
        else:
            self._fit_by_regression(training, rng, report_batch)
        subset = list(self.iterate_batches(training, rng.permutation(sample_count)[:256], report_batch))
        self.peak_activations = [
            float(self._evaluate(layer.output, subset).max()) or 1.0 for layer in self.convolutions
        ]
        estimates = self._evaluate(
            self.model.output, self.iterate_batches(validation, np.arange(len(validation.states)), report_batch)
        )
        self.report = {"training_samples": sample_count, "validation_samples": len(estimates)} | score_estimates(
            estimates, validation.states
        )

    def export_arrays(self) -> dict[str, NDArray]:
        """Return named arrays, without pickles, from which `import_arrays` restores the regressor."""
        arguments = {
            name: getattr(self, name) for name in ("variant", "frame_shape", "action_size", "state_size", "seed")
        }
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
