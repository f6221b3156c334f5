"""Lowerings of elementwise, dense, sparse and convolutional transforms."""

import copy
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from nengo.builder import Model, Operator, Signal
from nengo.builder.operator import BsrDotInc, DotInc, ElementwiseInc, SparseDotInc
from nengo.builder.transforms import GeneralConvInc
from nengo.exceptions import BuildError
from nengo.transforms import SparseMatrix

from nengo_rl.backends.kernel import Arrays, Kernel, SimKernel, create_constants
from nengo_rl.backends.signal_values import DerivedSignal

MAX_UNROLLED_COLUMNS = 16
MAX_REDUCED_SIZE = 2**14


def create_product(kernel: Kernel, reads: dict[str, Signal], op: Operator, **options: object) -> list[Operator]:
    """Return the operator `op.Y += kernel(x=op.X, **reads, **options)["y"]`."""
    is_inlined = kernel in (multiply_elementwise, multiply_columns)
    return [
        SimKernel(
            kernel, reads=reads | {"x": op.X}, incs={"y": op.Y}, options=options, is_inlined=is_inlined, linear_in="x"
        )
    ]


def multiply_elementwise(a: Array, x: Array) -> Arrays:
    return {"y": a * x}


def lower_elementwise_product(op: ElementwiseInc, model: Model) -> list[Operator]:
    try:
        np.broadcast_shapes(op.A.shape, op.X.shape, op.Y.shape)
    except ValueError as error:
        raise BuildError(
            f"Incompatible shapes in ElementwiseInc: {op.Y.shape} += {op.A.shape} * {op.X.shape}"
        ) from error
    return create_product(multiply_elementwise, {"a": op.A}, op)


def multiply_dense(a: Array, x: Array, shape: tuple[int, ...]) -> Arrays:
    """For a small matrix in float64, a reduction runs as fast as XLA's product, and compiles faster."""
    is_reduced = (a.ndim, x.ndim) == (2, 1) and a.size <= MAX_REDUCED_SIZE and a.dtype == np.float64
    y = jax.lax.reduce_sum(jax.lax.mul(a, jax.lax.broadcast(x, a.shape[:1])), (1,)) if is_reduced else jnp.dot(a, x)
    return {"y": y.reshape(()) if y.size == 1 else y.reshape(shape)}


def multiply_columns(columns: Array, x: Array) -> Arrays:
    """y = sum_i columns[i] x[i], unrolled so that XLA vectorizes it."""
    terms = [columns[index] * x[index] for index in range(x.size)]
    return {"y": sum(terms[1:], terms[0])}


def lower_dense_product(op: DotInc, model: Model) -> list[Operator]:
    if op.A.readonly and op.A.ndim == 2 and op.X.ndim == op.Y.ndim == 1 and op.X.size <= MAX_UNROLLED_COLUMNS:
        return create_product(multiply_columns, {"columns": DerivedSignal(op.A, np.transpose, op.A.initial_value)}, op)
    return create_product(multiply_dense, {"a": op.A}, op, shape=op.Y.shape)


def multiply_sparse(values: Array, rows: Array, columns: Array, x: Array, shape: tuple[int, ...]) -> Arrays:
    products = values * x.reshape(-1)[columns]
    y = jax.ops.segment_sum(products, rows, int(np.prod(shape)), indices_are_sorted=True)
    return {"y": y.reshape(shape)}


def create_sparse_product(op: DotInc, value: Any, create_matrix: Callable[[Any], Any]) -> list[Operator]:
    """`create_matrix` makes a sparse matrix of a value of `op.A`, such as the initial `value`."""

    def get_entries(value: Any) -> Any:
        return scipy.sparse.csr_matrix(create_matrix(value)).tocoo()

    entries = get_entries(value)
    values = DerivedSignal(op.A, lambda value: get_entries(value).data.astype(float), value)
    reads = {"values": values} | create_constants(rows=entries.row, columns=entries.col)
    return create_product(multiply_sparse, reads, op, shape=op.Y.shape)


def lower_sparse_product(op: SparseDotInc, model: Model) -> list[Operator]:
    matrix = op.A.initial_value
    return create_sparse_product(op, matrix.allocate() if isinstance(matrix, SparseMatrix) else matrix, copy.copy)


def lower_block_product(op: BsrDotInc, model: Model) -> list[Operator] | None:
    """Lower the output of Nengo's own optimizer, unless learning changes its blocks."""
    if not op.A.readonly:
        return None
    return create_sparse_product(
        op, op.A.initial_value, lambda blocks: scipy.sparse.bsr_matrix((blocks, op.indices, op.indptr))
    )


def convolve(weights: Array, x: Array, transform: tuple) -> Arrays:
    """Apply a Convolution, or for a ConvolutionTranspose the adjoint of one."""
    input_shape, output_shape, strides, padding, group_count, is_channels_last, is_transpose = transform
    spatial = "DHW"[-len(strides) :]
    layout = f"N{spatial}C" if is_channels_last else f"NC{spatial}"
    axes = (layout, spatial + ("OI" if is_transpose else "IO"), layout)

    def apply_forward(image: Array) -> Array:
        return jax.lax.conv_general_dilated(
            image, weights, strides, padding, dimension_numbers=axes, feature_group_count=group_count
        )

    image = x.reshape(1, *input_shape)
    if is_transpose:
        (y,) = jax.linear_transpose(apply_forward, jnp.zeros((1, *output_shape), x.dtype))(image)
    else:
        y = apply_forward(image)
    return {"y": y.reshape(-1)}


def lower_convolution(op: GeneralConvInc, model: Model) -> list[Operator] | None:
    conv = op.conv
    if conv.dimensions > 2:  # Nengo does not implement these; its own step function says so.
        return None
    transform = (
        conv.input_shape.shape,
        conv.output_shape.shape,
        conv.strides,
        conv.padding.upper(),
        conv.groups,
        conv.channels_last,
        op.is_transpose,
    )
    return create_product(convolve, {"weights": op.W}, op, transform=transform)
