"""Encoders whose code is a set of plane waves: the Fourier form of a spatial semantic pointer."""

from typing import Annotated

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.encoders.base import Encoder
from nengo_rl.settings import declare_setting

DEFAULT_SCALE_RANGE = 5.5
MAX_BOUND_SYMBOLS = 4

LengthScale = Annotated[
    float | None,
    declare_setting(
        "Inverse median frequency of grid and ssp, in scale units per radian; by default 0.75 sqrt(dimensions).",
        defines_encoding=True,
        gt=0,
    ),
]
ScaleRange = Annotated[
    float, declare_setting("Factor by which a frequency scale can differ from the median.", defines_encoding=True, ge=1)
]


def compute_phases(x: Array, frequencies: Array, symbol_phases: Array, symbol_offsets: Array) -> Arrays:
    """phases = A z + the phase vector of each symbol, in radians. Adding phases is binding."""
    dimensions = len(frequencies)
    rows = symbol_offsets + jnp.round(x[dimensions:]).astype(int)
    return {"output": x[:dimensions] @ frequencies + symbol_phases[rows].sum(axis=0)}


def compute_pointer(x: Array, size: int) -> Arrays:
    """pointer = irfft(1, exp(i phases), 1, ...), a unitary vector of `size` dimensions."""
    phases = jnp.pad(x, (1, size // 2 - x.size))
    return {"output": jnp.fft.irfft(jnp.exp(1j * phases), size)}


def get_default_length_scale(dimensions: int) -> float:
    """Give the median wave a phase deviation of 4/3 radians, whatever the number of dimensions."""
    return 0.75 * max(dimensions, 1) ** 0.5


def sample_scales(
    rng: np.random.RandomState, count: int, dimensions: int, length_scale: float | None, scale_range: float
) -> NDArray:
    """Return log-uniform frequency scales within a factor of `scale_range` of 1 / length_scale."""
    length_scale = get_default_length_scale(dimensions) if length_scale is None else length_scale
    if not (0 < length_scale < np.inf and 1 <= scale_range < np.inf):
        raise ValueError(f"Expected length_scale > 0 and scale_range >= 1, got {length_scale} and {scale_range}")
    return scale_range ** rng.uniform(-1, 1, count) / length_scale


class PhaseEncoder(Encoder):
    """Base class of the SSP and grid-cell encoders.

    Attributes:
        pointer: Node with the semantic pointer of the observation.
        frequencies: The matrix A, (waves, dimensions), in radians per scale unit.
        symbol_phases: One row of phases per value of each discrete variable, in order.
    """

    def check_wave_count(self, wave_count: int) -> None:
        row_count = self.dimensions + sum(self.symbol_counts)
        check_limit(
            "The wave count times the number of dimensions and symbol values", wave_count * row_count, MAX_MATRIX_SIZE
        )

    def sample_symbol_phases(self, group_count: int, wave_count: int) -> NDArray:
        """Return random phases of shape (symbol values, groups, waves).

        A group of waves binds at most MAX_BOUND_SYMBOLS variables, so that observations that
        share some symbols have similar codes.
        """
        ranks = self.rng.rand(len(self.symbol_counts), group_count).argsort(axis=0)
        is_bound = np.repeat(ranks < MAX_BOUND_SYMBOLS, self.symbol_counts or 0, axis=0)
        return self.rng.uniform(-np.pi, np.pi, (len(is_bound), group_count, wave_count)) * is_bound[..., None]

    def add_waves(self, frequencies: NDArray, symbol_phases: NDArray, pointer_size: int) -> None:
        self.frequencies, self.symbol_phases = frequencies, symbol_phases
        constants = {
            "frequencies": frequencies.T,
            "symbol_phases": symbol_phases,
            "symbol_offsets": np.cumsum((0, *self.symbol_counts))[:-1],
        }
        wave_count = len(frequencies)
        process = KernelProcess(compute_phases, self.input_size, wave_count, constants=constants)
        self.phases = self.add_stage(process, self.scaled, "phases")
        process = KernelProcess(compute_pointer, wave_count, pointer_size, options={"size": pointer_size})
        self.pointer = self.add_stage(process, self.phases, "pointer")

    def compute_pointers(self, scaled: ArrayLike) -> NDArray:
        """Return the semantic pointer of each row of scaled observations."""
        return self.evaluate_stage(self.pointer, scaled)

    @property
    def axis_vectors(self) -> NDArray:
        """The unitary vector of each continuous variable: the pointer one scale unit along it."""
        return self.pointer.output.evaluate(self.frequencies.T)
