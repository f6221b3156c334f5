"""Standardization of observations, calibrated on the observations themselves."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess

DEFAULT_CALIBRATION_STEPS = 2000
MAX_SCORE = 100.0  # Standard deviations; a value beyond this is an outlier.
MAX_CALIBRATION_SCORE = 10.0  # A sample further out enters the statistics at this distance.
INITIAL_SAMPLE_COUNT = 16
RECALIBRATION_OUTLIER_COUNT = 20
OUTLIER_DECAY = 1e-3  # Per sample, so recalibration needs outliers in more than 2% of the samples.
PERSISTENT_STATE = ("mean", "scale", "sample_count", "outlier_count", "initial_samples", "was_constant")


def compute_score(x: Array, mean: Array, scale: Array) -> Array:
    """z = (x - mean) / scale, limited to MAX_SCORE; 0 where x = mean and scale = 0."""
    return jnp.where(x == mean, 0, jnp.clip((x - mean) / scale, -MAX_SCORE, MAX_SCORE))


def remove_initial_outlier(samples: Array, mean: Array, scale: Array) -> tuple[Array, Array, Array]:
    """Return the mean and scale of each column, and whether it is constant except for its extreme sample.

    `mean` and `scale` describe all of `samples`. They are replaced by those of the other samples
    if the extreme one is more than MAX_CALIBRATION_SCORE of their standard deviations out.
    """
    is_extreme = jax.nn.one_hot(jnp.abs(samples - mean).argmax(axis=0), len(samples), axis=0, dtype=bool)
    others = jnp.where(is_extreme, jnp.nan, samples)
    minimum = jnp.nanmin(others, axis=0)
    extent = jnp.nanmax(others, axis=0) - minimum
    # Squares are taken in units of the extent, where they neither overflow nor underflow.
    other_mean = minimum + jnp.nanmean(others - minimum, axis=0)
    other_scale = extent * jnp.nanstd((others - minimum) / extent, axis=0)
    has_outlier = (extent > 0) & (jnp.abs(samples - other_mean).max(axis=0) > MAX_CALIBRATION_SCORE * other_scale)
    return jnp.where(has_outlier, other_mean, mean), jnp.where(has_outlier, other_scale, scale), extent == 0


def standardize_observation(
    x: Array,
    previous: Array,
    mean: Array,
    scale: Array,
    sample_count: Array,
    outlier_count: Array,
    initial_samples: Array,
    was_constant: Array,
    calibration_steps: Array,
    is_training: Array,
) -> Arrays:
    """Update the mean and standard deviation of each dimension, and output its standard score.

    A dimension adapts during its first `calibration_steps` samples, and again once `outlier_count`
    reaches RECALIBRATION_OUTLIER_COUNT. That count decays unless the scale is 0. If a dimension
    `was_constant` in its `initial_samples`, its scale may stem from outliers alone, so changes
    smaller than the scale count too. An observation that is held counts as one sample.
    """
    is_sample = jnp.any(x != previous) & (calibration_steps * is_training > 0)
    deviation, change = x - mean, jnp.abs(x - previous)
    is_outlier = (jnp.abs(deviation) > MAX_SCORE * scale) | (was_constant > 0) & (change > 0) & (change < scale)
    outlier_count *= 1 - OUTLIER_DECAY * (is_sample & (scale > 0))
    outlier_count += is_sample & is_outlier & (sample_count >= jnp.minimum(INITIAL_SAMPLE_COUNT, calibration_steps))
    is_restarting = outlier_count >= RECALIBRATION_OUTLIER_COUNT
    sample_count = jnp.where(is_restarting, 0, sample_count)

    # Without the barrier, XLA repeats the lines above for each result.
    is_adapting, is_restarting, sample_count = jax.lax.optimization_barrier(
        (is_sample & (sample_count < calibration_steps), is_restarting, sample_count)
    )
    limit = jnp.where((sample_count >= INITIAL_SAMPLE_COUNT) & (scale > 0), MAX_CALIBRATION_SCORE * scale, jnp.inf)
    weight, deviation = is_adapting / (sample_count + 1), jnp.clip(deviation, -limit, limit)
    mean = jnp.where(is_restarting, x, mean + weight * deviation)
    # hypot does not square its arguments, which would overflow for large units.
    scale = jnp.where(is_adapting, jnp.sqrt(1 - weight) * jnp.hypot(scale, jnp.sqrt(weight) * deviation), scale)

    # The initial samples precede any scale to limit them by, so they are checked once all are stored.
    is_stored = is_adapting & (jnp.arange(INITIAL_SAMPLE_COUNT)[:, None] == sample_count)
    initial_samples, unchecked = jnp.where(is_stored, x, initial_samples), (mean, scale, was_constant > 0)
    is_complete = is_adapting & (sample_count == INITIAL_SAMPLE_COUNT - 1)

    def check_initial_samples() -> tuple[Array, ...]:
        checked = remove_initial_outlier(initial_samples, *unchecked[:2])
        return tuple(jnp.where(is_complete, new, old) for new, old in zip(checked, unchecked, strict=True))

    mean, scale, was_constant = jax.lax.cond(is_complete.any(), check_initial_samples, lambda: unchecked)
    return {
        "output": compute_score(x, mean, scale),
        "previous": x,
        "mean": mean,
        "scale": scale,
        "sample_count": sample_count + is_adapting,
        "outlier_count": jnp.where(is_restarting, 0, outlier_count),
        "initial_samples": initial_samples,
        "was_constant": was_constant.astype(int),
    }


def broadcast_parameter(name: str, value: ArrayLike, size: int) -> np.ndarray:
    array = np.asarray(value, float)
    if array.size not in (1, size) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be 1 or {size} finite values, got {value!r}")
    return np.broadcast_to(array.ravel(), size)


def create_scaler(size: int, scale: ArrayLike | None, offset: ArrayLike, calibration_steps: int) -> KernelProcess:
    """Return the standardization process. A given `scale` disables calibration."""
    scales = np.zeros(size) if scale is None else broadcast_parameter("observation_scale", scale, size)
    if scale is not None and np.any(scales <= 0):
        raise ValueError(f"observation_scale must be positive, got {scale!r}")
    counter = np.zeros(size, int)
    return KernelProcess(
        standardize_observation,
        size,
        size,
        constants={"calibration_steps": calibration_steps if scale is None else 0},
        state={
            "previous": np.zeros(size),
            "mean": broadcast_parameter("observation_offset", offset, size),
            "scale": scales,
            "sample_count": counter,
            "outlier_count": np.zeros(size),
            "initial_samples": np.zeros((INITIAL_SAMPLE_COUNT, size)),
            "was_constant": counter,
        },
        persistent_state=PERSISTENT_STATE,
    )
