"""The baseline encoders, which use no semantic pointer."""

import math
from typing import Annotated, Unpack

import jax
import jax.numpy as jnp
from jax import Array

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_NEURON_COUNT, check_limit
from nengo_rl.encoders.base import Encoder, EncoderOptions
from nengo_rl.settings import declare_setting

RAW_RADIUS = 2.0  # Standard deviations
BINNED_RANGE = 2.5  # Standard deviations on each side of the mean


def expand_symbols(x: Array, symbol_counts: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """Return the continuous variables of `x`, and a one-hot vector for each of its symbols."""
    dimensions = x.size - len(symbol_counts)
    symbols = [
        jax.nn.one_hot(jnp.round(x[dimensions + index]).astype(int), count) for index, count in enumerate(symbol_counts)
    ]
    return x[:dimensions], symbols


def normalize_raw(x: Array, symbol_counts: tuple[int, ...]) -> Arrays:
    """Output v / |v|, with v = (continuous variables / RAW_RADIUS, one-hot symbols, 1)."""
    continuous, symbols = expand_symbols(x, symbol_counts)
    vector = jnp.concatenate([continuous / RAW_RADIUS, *symbols, jnp.ones(1)])
    return {"output": vector / jnp.linalg.norm(vector)}


class RawEncoder(Encoder):
    """Neurons with random linear encoders for the observation itself.

    The observation is extended by a constant and normalized, so that `sparsity` holds for every
    observation, whatever its magnitude. The arguments are those of `Encoder`.
    """

    default_label = "Raw encoder"

    def __init__(self, dimensions: int, **options: Unpack[EncoderOptions]) -> None:
        super().__init__(dimensions, **options)
        size = dimensions + sum(self.symbol_counts) + 1
        process = KernelProcess(normalize_raw, self.input_size, size, options={"symbol_counts": self.symbol_counts})
        self.add_vector_population(self.add_stage(process, self.scaled, "normalized"))


def encode_one_hot(x: Array, dimensions: int, value_counts: tuple[int, ...]) -> Arrays:
    """Output 1 for the state with the bins and symbols of `x`, in row-major order, and else 0."""
    bins = jnp.floor((x[:dimensions] / BINNED_RANGE + 1) / 2 * value_counts[0])
    indices = jnp.concatenate([bins, jnp.round(x[dimensions:])]).astype(int)
    state = jnp.ravel_multi_index(tuple(indices), value_counts, mode="clip")
    return {"output": jax.nn.one_hot(state, math.prod(value_counts))}


class OneHotEncoder(Encoder):
    """One neuron per state, which fires at `max_rate` in that state only.

    The number of states determines `neuron_count` and `sparsity`. Other arguments are those of
    `Encoder`.
    """

    default_label = "One-hot encoder"
    ignored_settings = ("neuron_count", "sparsity")

    def __init__(
        self,
        dimensions: int,
        *,
        bin_count: Annotated[
            int,
            declare_setting(
                "Equal bins per continuous variable of one-hot, within 2.5 scale units.", defines_encoding=True, ge=1
            ),
        ] = 6,
        **options: Unpack[EncoderOptions],
    ) -> None:
        super().__init__(dimensions, **options)
        value_counts = (bin_count,) * dimensions + self.symbol_counts
        if sum(map(math.log10, value_counts)) > 18:
            raise ValueError(
                f"One-hot encoding of {len(value_counts)} variables exceeds the limit of {MAX_NEURON_COUNT:,} states"
            )
        self.neuron_count = math.prod(value_counts)
        check_limit("The number of one-hot states", self.neuron_count, MAX_NEURON_COUNT)
        self.sparsity = 1 / self.neuron_count
        kernel_options = {"dimensions": dimensions, "value_counts": value_counts}
        process = KernelProcess(encode_one_hot, self.input_size, self.neuron_count, options=kernel_options)
        self.add_population(self.add_stage(process, self.scaled, "state"), 0.5, 1.0)
