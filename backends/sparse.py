"""Dense weights that are read and updated only in the rows of active presynaptic neurons."""

from typing import Any

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from nengo.builder import Builder, Model, Signal
from nengo.exceptions import BuildError
from nengo.params import BoolParam, IntParam
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays, SimKernel, create_constants, create_signal, create_state, get_step_period
from nengo_rl.backends.kernel_types import FiniteParam
from nengo_rl.backends.windows import build_window_mean

WORD_BITS = 32


def find_nonzero(vector: Array, slot_count: int) -> tuple[Array, Array]:
    """Return the first `slot_count` indices of nonzero elements, and their total number.

    Unused slots have the index `vector.size`. Elements are counted in words of 32 bits, because
    `jnp.nonzero` needs a cumulative sum over all of them.
    """
    barrier, count_bits = jax.lax.optimization_barrier, jax.lax.population_count
    bits = jnp.uint32(1) << jnp.arange(WORD_BITS, dtype=jnp.uint32)
    mask = jnp.pad(vector != 0, (0, -vector.size % WORD_BITS)).reshape(-1, WORD_BITS)
    words = barrier(jnp.where(mask, bits, 0).sum(axis=1, dtype=jnp.uint32))
    totals = barrier(count_bits(words).astype(jnp.int32).cumsum())
    slots = jnp.arange(slot_count, dtype=jnp.int32)
    word_indices = barrier((totals <= slots[:, None]).sum(axis=1, dtype=jnp.int32))
    word, total = (array.at[word_indices].get(mode="clip") for array in (words, totals))
    # The slot's bit is the highest one that has `total - slot` set bits at or above it.
    bit_index = jnp.zeros(slot_count, jnp.uint32)
    for width in (16, 8, 4, 2, 1):
        bit_index += (count_bits(word >> (bit_index + width)).astype(jnp.int32) >= total - slots) * jnp.uint32(width)
    indices = word_indices * WORD_BITS + bit_index.astype(jnp.int32)
    return barrier(jnp.where(slots < totals[-1], indices, vector.size)), totals[-1]


def gather_rows(matrix: Array, indices: Array) -> Array:
    """Return the rows `indices`. An unused slot gets the last row; multiply it by zero."""
    return matrix.at[indices].get(mode="clip")


def scatter_rows(matrix: Array, indices: Array, rows: Array) -> Array:
    """Replace the rows `indices`, ignoring unused slots."""
    return matrix.at[indices].set(rows, mode="drop", wrap_negative_indices=False)


def order_after(value: Array, result: Array) -> Array:
    """Return the integer `value`, made to depend on `result`, which must not be NaN.

    An in-place write must depend on every read of the same matrix, or XLA copies the matrix.
    """
    return value + jnp.isnan(result.ravel()[0])


@jax.custom_batching.custom_vmap
def get_batch_maximum(count: Array) -> Array:
    """Return `count`; under vmap, its maximum over the batch.

    A loop whose trip count differs within a batch would copy its whole state on each iteration.
    """
    return count


@get_batch_maximum.def_vmap
def reduce_batch(axis_size: int, is_batched: Any, counts: Array) -> tuple[Array, bool]:
    return counts.max(), False


def multiply_active_rows(
    x: Array, weights: Array, scale: Array, error_flag: Array, slot_count: int, is_row_normalized: bool
) -> Arrays:
    """output = sum of scale x[i] weights[i] over nonzero x[i], divided by weights[i, i] if normalized."""
    indices, count = find_nonzero(x, slot_count)
    values = scale * x.at[indices].get(mode="fill", fill_value=0)
    factors = values / weights.at[indices, indices].get(mode="clip") if is_row_normalized else values
    return {
        "output": jax.lax.optimization_barrier(factors) @ gather_rows(weights, indices),
        "indices": indices,
        "values": values,
        "error_flag": error_flag | (count > slot_count),
    }


class SparseInputDense(nengo.transforms.Dense):
    """A dense transform for inputs with few nonzero elements. Its weights are stored as (pre, post).

    Args:
        weights: Initial weights, (pre, post).
        max_spike_count: Number of nonzero inputs per step above which the simulator raises.
        step_duration: If given, the input is spikes, which are counted over windows of this many
            seconds. Otherwise it is used as it is.
        is_row_normalized: Divide each row by its diagonal element.
    """

    max_spike_count = IntParam("max_spike_count", low=1, readonly=True)
    step_duration = FiniteParam("step_duration", low=0, low_open=True, optional=True)
    is_row_normalized = BoolParam("is_row_normalized", readonly=True)

    def __init__(
        self,
        weights: NDArray,
        max_spike_count: int,
        step_duration: float | None = None,
        is_row_normalized: bool = False,
    ) -> None:
        super().__init__(weights.T.shape, weights.T)
        self.max_spike_count = min(max_spike_count, len(weights))
        self.step_duration, self.is_row_normalized = step_duration, is_row_normalized


@Builder.register(SparseInputDense)
def build_sparse_input_dense(
    model: Model,
    transform: SparseInputDense,
    sig_in: Signal,
    decoders: Any = None,
    encoders: Any = None,
    rng: Any = None,
) -> tuple[Signal, Signal]:
    if decoders is not None:
        raise BuildError("SparseInputDense needs a connection from Neurons or a Node, not from an Ensemble")
    slot_count = transform.max_spike_count
    weights = create_signal(np.ascontiguousarray(transform.init.T), "weights", readonly=True)
    x = build_window_mean(model, sig_in, get_step_period(transform.step_duration, model.dt))
    outputs = create_state(
        output=np.zeros(transform.size_out), indices=np.zeros(slot_count, int), values=np.zeros(slot_count)
    )
    model.add_op(
        SimKernel(
            multiply_active_rows,
            reads={"x": x, "weights": weights} | create_constants(scale=transform.step_duration or 1.0),
            sets=outputs,
            options={"slot_count": slot_count, "is_row_normalized": transform.is_row_normalized},
            error_message=f"More than max_spike_count={slot_count} inputs were active in one step; increase it",
        )
    )
    return outputs["output"], weights


def get_sparse_outputs(model: Model, connection: nengo.Connection) -> dict[str, Signal]:
    """Return the "output", "indices" and "values" signals of a connection's SparseInputDense."""
    if not isinstance(connection.transform, SparseInputDense):
        raise BuildError(f"{connection.learning_rule_type} needs a SparseInputDense transform on {connection}")
    weights = model.sig[connection]["weights"]
    product = next(op for op in reversed(model.operators) if isinstance(op, SimKernel) and weights in op.reads)
    return {name: product.results[name] for name in ("output", "indices", "values")}
