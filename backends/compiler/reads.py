"""Assembly of an array from spans, using the cheapest JAX operation for their pattern."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from nengo_rl.backends.compiler.memory import Span
from nengo_rl.backends.compiler.program import STEP_DTYPE, STEP_INDEX, Read

MAX_SLICE_COUNT = 8  # A source with more spans than this is read through an index array.


def gather_spans(source: Array, spans: Sequence[Span], size: int) -> Array:
    """Return the sum of many spans of one flat source, moving the largest blocks that divide them all."""
    block = math.gcd(size, source.size, *(value for span in spans for value in (span.start, span.offset, span.length)))
    targets = np.concatenate([np.arange(span.start, span.start + span.length, block) for span in spans]) // block
    offsets = np.concatenate([np.arange(span.offset, span.offset + span.length, block) for span in spans]) // block
    order = np.argsort(targets, kind="stable")
    targets, offsets, blocks = targets[order], offsets[order], source.reshape(-1, block)
    ranks = np.arange(targets.size) - np.searchsorted(targets, targets)
    depth, block_count = ranks.max() + 1, size // block
    if depth * block_count > 4 * targets.size:
        values = blocks.at[offsets].get(mode="promise_in_bounds")
        return jax.ops.segment_sum(values, targets, block_count, indices_are_sorted=True).reshape(-1)
    indices = np.full((depth, block_count), -1, np.int32)
    indices[ranks, targets] = offsets
    values = blocks.at[np.maximum(indices, 0)].get(mode="promise_in_bounds")
    return (values if indices.min() >= 0 else jnp.where(indices[..., None] >= 0, values, 0)).sum(axis=0).reshape(-1)


def concatenate_spans(spans: Sequence[Span], sources: Mapping[int, Array], size: int, dtype: str) -> list[Array]:
    """Return flat arrays, each a concatenation of disjoint spans, whose sum is that of `spans`."""
    layers: list[list[Span]] = []
    for span in sorted(spans):
        layer = next((spans for spans in layers if spans[-1].start + spans[-1].length <= span.start), None)
        if layer is None:
            layers.append([span])
        else:
            layer.append(span)
    terms = []
    for layer in layers:
        pieces, stop = [], 0
        for start, source, offset, length in layer:
            pieces += [lax.full((start - stop,), 0, dtype)] if start > stop else []
            is_whole = length == sources[source].size
            pieces.append(sources[source] if is_whole else lax.slice(sources[source], (offset,), (offset + length,)))
            stop = start + length
        pieces += [lax.full((size - stop,), 0, dtype)] if size > stop else []
        terms.append(lax.concatenate(pieces, 0))
    return terms


def convert_array(array: Array, shape: tuple[int, ...], dtype: str) -> Array:
    """`lax` traces several times faster than `jax.numpy`."""
    return lax.reshape(array if array.dtype == dtype else lax.convert_element_type(array, dtype), shape)


def evaluate_read(read: Read, arrays: Mapping[int, Array]) -> Array:
    size = math.prod(read.shape)
    if read.dtype == STEP_DTYPE:
        return lax.broadcast(arrays[STEP_INDEX], read.shape)
    if not read.spans:
        return lax.full(read.shape, 0, read.dtype)
    if len(read.spans) == 1 and read.spans[0].length == size == arrays[read.spans[0].source].size:
        return convert_array(arrays[read.spans[0].source], read.shape, read.dtype)
    spans_by_source = defaultdict(list)
    for span in read.spans:
        spans_by_source[span.source].append(span)
    sources = {source: convert_array(arrays[source], (arrays[source].size,), read.dtype) for source in spans_by_source}
    terms, sliced_spans = [], []
    for source, spans in spans_by_source.items():
        if len(spans) > MAX_SLICE_COUNT:
            terms.append(gather_spans(sources[source], spans, size))
        else:
            sliced_spans += spans
    terms += concatenate_spans(sliced_spans, sources, size, read.dtype)
    return lax.reshape(reduce(lax.add, terms), read.shape)
