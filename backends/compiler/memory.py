"""Symbolic signal contents, which make copies and slices free at run time.

The value of a signal is a sum of runs, each a contiguous range of some source array. Copying or
incrementing a signal composes runs during planning and emits no instruction.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from nengo.builder import Signal
from numpy.typing import NDArray

type Segment = tuple[int, int]  # (offset, length) in the flattened base signal


class Run(NamedTuple):
    """The term `value[start : start + length] += source.ravel()[offset : offset + length]`.

    `source` is the index of a program array, or a base Signal for its value before the step.
    """

    start: int
    source: Any
    offset: int
    length: int


def get_element_offsets(signal: Signal) -> NDArray[np.int64]:
    """Return the offset of each element of `signal` in its flattened base."""
    offsets = np.full(signal.shape, signal.elemoffset)
    for index, stride in zip(np.indices(signal.shape, sparse=True), signal.elemstrides, strict=True):
        offsets += index * stride
    return offsets


def split_segments(offsets: NDArray[np.int64]) -> list[Segment]:
    """Split `offsets` into maximal ranges of consecutive values."""
    offsets = offsets.ravel()
    starts = np.flatnonzero(np.diff(offsets, prepend=-2) != 1)
    return list(zip(offsets[starts].tolist(), np.diff(starts, append=offsets.size).tolist(), strict=True))


def get_segments(signal: Signal) -> list[Segment]:
    if signal.initial_value.flags.c_contiguous:
        return [(signal.elemoffset, signal.size)]
    return split_segments(get_element_offsets(signal))


def crop_runs(runs: Iterable[Run], start: int, stop: int, shift: int = 0) -> list[Run]:
    """Return the parts of `runs` within [start, stop), displaced by `shift`."""
    return [
        Run(first + shift, run.source, run.offset + first - run.start, last - first)
        for run in runs
        if (first := max(run.start, start)) < (last := min(run.start + run.length, stop))
    ]


def merge_runs(runs: Iterable[Run]) -> tuple[Run, ...]:
    """Join adjacent runs of one program array."""
    merged: list[Run] = []
    for run in sorted(runs, key=lambda run: (run.source, run.start - run.offset, run.start)):
        last = merged[-1] if merged else None
        if last and run[:3] == (last.start + last.length, last.source, last.offset + last.length):
            merged[-1] = last._replace(length=last.length + run.length)
        else:
            merged.append(run)
    return tuple(merged)


class SymbolicMemory:
    """The runs of every base signal at one point of the time step."""

    def __init__(self) -> None:
        self._runs: dict[Signal, list[Run]] = {}

    def _get_base_runs(self, base: Signal) -> list[Run]:
        if base not in self._runs:
            self._runs[base] = [Run(0, base, 0, base.size)]
        return self._runs[base]

    def read(self, signal: Signal, segments: Sequence[Segment] | None = None, start: int = 0) -> list[Run]:
        """Return the runs of `signal`, or of `segments` of its base, beginning at `start`."""
        base_runs, runs = self._get_base_runs(signal.base), []
        for offset, length in get_segments(signal) if segments is None else segments:
            runs += crop_runs(base_runs, offset, offset + length, start - offset)
            start += length
        return runs

    def read_concatenated(self, signals: Iterable[Signal]) -> list[Run]:
        runs, start = [], 0
        for signal in signals:
            runs += self.read(signal, start=start)
            start += signal.size
        return runs

    def write(
        self,
        signal: Signal,
        runs: Sequence[Run],
        *,
        is_increment: bool = False,
        segments: Sequence[Segment] | None = None,
    ) -> None:
        """Set or increment `signal`, or `segments` of its base."""
        base, start = signal.base, 0
        base_runs = self._get_base_runs(base)
        for offset, length in get_segments(signal) if segments is None else segments:
            if not is_increment:
                base_runs[:] = crop_runs(base_runs, 0, offset) + crop_runs(base_runs, offset + length, base.size)
            base_runs += crop_runs(runs, start, start + length, offset - start)
            start += length
