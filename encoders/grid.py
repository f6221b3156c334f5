"""The hexagonal grid-cell encoder."""

import math
from functools import cache
from typing import Annotated, Unpack

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_NEURON_COUNT, check_limit
from nengo_rl.encoders.base import EncoderOptions
from nengo_rl.encoders.phases import DEFAULT_SCALE_RANGE, LengthScale, PhaseEncoder, ScaleRange, sample_scales
from nengo_rl.settings import declare_setting

DEFAULT_INPUT_FRACTION = 0.125
DRIVE_SAMPLE_COUNT = 50_000
MAX_MODULE_DIMENSIONS = 4
POINTER_SIZE_MULTIPLE = 16  # The default subdimensions of a nengo-spa State.


def compute_grid_drive(x: Array, encoders: Array, neuron_count: int) -> Arrays:
    """drive = mean_k cos(phase_k - preferred_k), over the waves k of the cell's module.

    `encoders` is (2 waves, modules, cells): cosines and then sines of the preferred phases.
    """
    phases = x.reshape(len(encoders) // 2, -1)
    # The barrier stops XLA from evaluating the cosines once per cell.
    features = jax.lax.optimization_barrier(jnp.concatenate([jnp.cos(phases), jnp.sin(phases)]))
    terms = [feature[:, None] * weights for feature, weights in zip(features, encoders, strict=True)]
    return {"output": sum(terms[1:], terms[0]).reshape(-1)[:neuron_count]}


def create_simplex(dimensions: int) -> NDArray:
    """Return the `dimensions + 1` unit vertices of a regular simplex, as rows."""
    return scipy.linalg.helmert(dimensions + 1).T * np.sqrt((dimensions + 1) / dimensions)


def sample_orthonormal_bases(rng: np.random.RandomState, count: int, size: int, rank: int) -> NDArray:
    """Return `count` uniformly distributed matrices of shape (rank, size) with orthonormal rows."""
    q, r = np.linalg.qr(rng.standard_normal((count, size, rank)))
    return (q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]).transpose(0, 2, 1)


def get_module_rank(dimensions: int) -> int:
    """Return the dimensionality of a module's simplex; the maximum if there are only symbols."""
    return min(dimensions, MAX_MODULE_DIMENSIONS) or MAX_MODULE_DIMENSIONS


def sample_grid_frequencies(
    rng: np.random.RandomState,
    module_count: int,
    dimensions: int,
    length_scale: float | None,
    scale_range: float,
    input_fraction: float,
) -> NDArray:
    """Return A, (waves, dimensions): simplex vertices, ordered by vertex and then by module."""
    rank, scales = get_module_rank(dimensions), sample_scales(rng, module_count, dimensions, length_scale, scale_range)
    if not dimensions:
        return np.zeros((module_count * (rank + 1), 0))
    input_count = max(rank, math.ceil(input_fraction * dimensions))
    vertices = create_simplex(rank) @ sample_orthonormal_bases(rng, module_count, input_count, rank)
    if input_count < dimensions:
        vertices = np.pad(vertices, ((0, 0), (0, 0), (0, dimensions - input_count)))
        vertices = np.take_along_axis(vertices, rng.rand(module_count, 1, dimensions).argsort(), axis=2)
    return (np.sqrt(dimensions) * scales[:, None, None] * vertices).transpose(1, 0, 2).reshape(-1, dimensions)


def balance_phases(phases: NDArray) -> NDArray:
    """Make the phases on the last axis sum to zero, as those of any position in a simplex do."""
    phases[..., -1] = -phases[..., :-1].sum(axis=-1)
    return phases


@cache
def compute_grid_intercept(wave_count: int, sparsity: float) -> float:
    """Return the drive that a fraction `sparsity` of cells exceeds, at any one observation."""
    phases = np.random.RandomState(0).uniform(-np.pi, np.pi, (DRIVE_SAMPLE_COUNT, wave_count))
    return float(np.quantile(np.cos(balance_phases(phases)).mean(axis=1), 1 - sparsity))


class GridCellEncoder(PhaseEncoder):
    """Modules of grid cells, whose firing fields in two dimensions are hexagonal lattices.

    The wave vectors of a module are the vertices of a regular simplex with a random scale and
    rotation, in at most four dimensions. Other arguments are those of `Encoder`.
    """

    default_label = "Grid cells"

    def __init__(
        self,
        dimensions: int,
        *,
        cells_per_module: Annotated[
            int, declare_setting("Grid cells that share one scale and orientation.", defines_encoding=True, ge=1)
        ] = 24,
        input_fraction: Annotated[
            float,
            declare_setting(
                "Fraction of the continuous variables that a grid module reads, but at least four.",
                defines_encoding=True,
                ge=0,
                le=1,
            ),
        ] = DEFAULT_INPUT_FRACTION,
        length_scale: LengthScale = None,
        scale_range: ScaleRange = DEFAULT_SCALE_RANGE,
        **options: Unpack[EncoderOptions],
    ) -> None:
        super().__init__(dimensions, **options)
        check_limit("cells_per_module", cells_per_module, MAX_NEURON_COUNT)
        check_limit("input_fraction", input_fraction, 1, low=0)
        cells_per_module = min(cells_per_module, self.neuron_count)
        module_count = math.ceil(self.neuron_count / cells_per_module)
        rank = get_module_rank(dimensions)
        wave_count = module_count * (rank + 1)
        self.check_wave_count(wave_count)

        frequencies = sample_grid_frequencies(
            self.rng, module_count, dimensions, length_scale, scale_range, input_fraction
        )
        symbol_phases = balance_phases(self.sample_symbol_phases(module_count, rank + 1))
        self.add_waves(
            frequencies,
            symbol_phases.transpose(0, 2, 1).reshape(len(symbol_phases), wave_count),
            math.ceil((2 * wave_count + 2) / POINTER_SIZE_MULTIPLE) * POINTER_SIZE_MULTIPLE,
        )

        preferred = self.rng.uniform(-np.pi, np.pi, (module_count, cells_per_module, rank + 1))
        preferred = balance_phases(preferred).transpose(2, 0, 1)
        process = KernelProcess(
            compute_grid_drive,
            wave_count,
            self.neuron_count,
            constants={"encoders": np.concatenate([np.cos(preferred), np.sin(preferred)]) / (rank + 1)},
            options={"neuron_count": self.neuron_count},
        )
        drive = self.add_stage(process, self.phases, "drive")
        self.add_population(drive, compute_grid_intercept(rank + 1, self.sparsity), 1.0)
