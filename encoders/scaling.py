"""Standardization of observations, calibrated on the observations themselves."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess

DEFAULT_CALIBRATION_STEPS = 2000
MAX_SCORE = 100.0  # Standard deviations; a value beyond this is an outlier.
RECALIBRATION_OUTLIER_COUNT = 20
PERSISTENT_STATE = ("mean", "scale", "sample_count", "outlier_count")


def compute_score(x: Array, mean: Array, scale: Array) -> Array:
    """z = (x - mean) / scale, limited to MAX_SCORE; 0 where x = mean and scale = 0."""
    return jnp.where(x == mean, 0, jnp.clip((x - mean) / scale, -MAX_SCORE, MAX_SCORE))


def standardize_observation(
    x: Array,
    previous: Array,
    mean: Array,
    scale: Array,
    sample_count: Array,
    outlier_count: Array,
    calibration_steps: Array,
    is_training: Array,
) -> Arrays:
    """Update the mean and standard deviation of each dimension, and output its standard score.

    A dimension adapts during its first `calibration_steps` samples, and again after it has had
    RECALIBRATION_OUTLIER_COUNT outliers. An observation that is held counts as one sample.
    """
    is_sample = jnp.any(x != previous) & (calibration_steps * is_training > 0)
    deviation = x - mean
    outlier_count += is_sample & (sample_count >= calibration_steps) & (jnp.abs(deviation) > MAX_SCORE * scale)
    is_restarting = outlier_count >= RECALIBRATION_OUTLIER_COUNT
    sample_count = jnp.where(is_restarting, 1, sample_count)
    is_adapting = is_sample & (sample_count < calibration_steps)
    weight = is_adapting / (sample_count + 1)
    mean += weight * deviation
    # hypot does not square its arguments, which would overflow for large units.
    scale = jnp.where(is_adapting, jnp.sqrt(1 - weight) * jnp.hypot(scale, jnp.sqrt(weight) * deviation), scale)
    return {
        "output": compute_score(x, mean, scale),
        "previous": x,
        "mean": mean,
        "scale": scale,
        "sample_count": sample_count + is_adapting,
        "outlier_count": jnp.where(is_restarting, 0, outlier_count),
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
            "outlier_count": counter,
        },
        persistent_state=PERSISTENT_STATE,
    )
