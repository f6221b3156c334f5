"""The spatial semantic pointer (SSP) encoder."""

import math
from typing import Annotated, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.encoders.base import EncoderOptions
from nengo_rl.encoders.phases import DEFAULT_SCALE_RANGE, LengthScale, PhaseEncoder, ScaleRange, sample_scales
from nengo_rl.settings import declare_setting


def compute_fourier_coefficients(x: Array) -> Arrays:
    """Output the unit vector (cos(phases), sin(phases)) / sqrt(wave count).

    It is the variable part of the pointer in an orthonormal basis, where random encoders have the
    same distribution, so the neurons need no inverse transform.
    """
    return {"output": jnp.concatenate([jnp.cos(x), jnp.sin(x)]) / math.sqrt(x.size)}


def sample_ssp_frequencies(
    rng: np.random.RandomState, pointer_size: int, dimensions: int, length_scale: float | None, scale_range: float
) -> NDArray:
    """Return A, (waves, dimensions): Gaussian rows, each with a random scale."""
    scales = sample_scales(rng, (pointer_size - 1) // 2, dimensions, length_scale, scale_range)
    return rng.standard_normal((len(scales), dimensions)) * scales[:, None]


class SSPEncoder(PhaseEncoder):
    """Neurons with random encoders for the pointer irfft(exp(i A z)), where A is random.

    Other arguments are those of `Encoder`.
    """

    default_label = "SSP encoder"

    def __init__(
        self,
        dimensions: int,
        *,
        pointer_size: Annotated[
            int, declare_setting("Dimensionality of the ssp encoder's semantic pointer.", defines_encoding=True, ge=3)
        ] = 512,
        length_scale: LengthScale = None,
        scale_range: ScaleRange = DEFAULT_SCALE_RANGE,
        **options: Unpack[EncoderOptions],
    ) -> None:
        super().__init__(dimensions, **options)
        check_limit("pointer_size", pointer_size, MAX_MATRIX_SIZE // self.neuron_count, low=3)
        wave_count = (pointer_size - 1) // 2
        self.check_wave_count(wave_count)
        frequencies = sample_ssp_frequencies(self.rng, pointer_size, dimensions, length_scale, scale_range)
        self.add_waves(frequencies, self.sample_symbol_phases(wave_count, 1)[..., 0], pointer_size)
        process = KernelProcess(compute_fourier_coefficients, wave_count, 2 * wave_count)
        self.add_vector_population(self.add_stage(process, self.phases, "Fourier coefficients"))
