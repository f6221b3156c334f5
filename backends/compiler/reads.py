"""Assembly of an array from runs, using the cheapest JAX operation for their pattern."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nengo_rl.backends.compiler.memory import Run
from nengo_rl.backends.compiler.program import Read

MAX_SLICE_COUNT = 8  # A source with more runs than this is read through an index array.


def gather_runs(source: Array, runs: Sequence[Run], size: int) -> Array:
    """Return the sum of many runs of one flat source, moving the largest blocks that divide them all."""
    block = math.gcd(size, source.size, *(value for run in runs for value in (run.start, run.offset, run.length)))
    targets = np.concatenate([np.arange(run.start, run.start + run.length, block) for run in runs]) // block
    offsets = np.concatenate([np.arange(run.offset, run.offset + run.length, block) for run in runs]) // block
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


def concatenate_runs(runs: Sequence[Run], sources: Mapping[int, Array], size: int, dtype: str) -> list[Array]:
    """Return flat arrays, each a concatenation of disjoint runs, whose sum is that of `runs`."""
    layers: list[list[Run]] = []
    for run in sorted(runs):
        layer = next((runs for runs in layers if runs[-1].start + runs[-1].length <= run.start), None)
        if layer is None:
            layers.append([run])
        else:
            layer.append(run)
    terms = []
    for layer in layers:
        pieces, stop = [], 0
        for start, source, offset, length in layer:
            pieces += [jnp.zeros(start - stop, dtype)] if start > stop else []
            pieces.append(sources[source][offset : offset + length])
            stop = start + length
        pieces += [jnp.zeros(size - stop, dtype)] if size > stop else []
        terms.append(jnp.concatenate(pieces))
    return terms


def evaluate_read(read: Read, arrays: Mapping[int, Array]) -> Array:
    size = math.prod(read.shape)
    if not read.runs:
        return jnp.zeros(read.shape, read.dtype)
    if len(read.runs) == 1 and read.runs[0].length == size == arrays[read.runs[0].source].size:
        return arrays[read.runs[0].source].astype(read.dtype).reshape(read.shape)
    runs_by_source = defaultdict(list)
    for run in read.runs:
        runs_by_source[run.source].append(run)
    sources = {source: arrays[source].astype(read.dtype).reshape(-1) for source in runs_by_source}
    terms, sliced_runs = [], []
    for source, runs in runs_by_source.items():
        if len(runs) > MAX_SLICE_COUNT:
            terms.append(gather_runs(sources[source], runs, size))
        else:
            sliced_runs += runs
    terms += concatenate_runs(sliced_runs, sources, size, read.dtype)
    return sum(terms[1:], terms[0]).reshape(read.shape)
