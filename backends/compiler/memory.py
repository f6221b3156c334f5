"""Symbolic signal contents, which make copies and slices free at run time.

The value of a signal is a sum of spans, each a contiguous range of some source array. Copying or
incrementing a signal composes spans during planning and emits no instruction.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from nengo.builder import Signal
from numpy.typing import NDArray

type Segment = tuple[int, int]  # (offset, length) in the flattened base signal


class Span(NamedTuple):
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


def crop_spans(spans: Iterable[Span], start: int, stop: int, shift: int = 0) -> list[Span]:
    """Return the parts of `spans` within [start, stop), displaced by `shift`."""
    return [
        Span(first + shift, span.source, span.offset + first - span.start, last - first)
        for span in spans
        if (first := max(span.start, start)) < (last := min(span.start + span.length, stop))
    ]


def merge_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Join adjacent spans of one program array."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.source, span.start - span.offset, span.start)):
        last = merged[-1] if merged else None
        if last and span[:3] == (last.start + last.length, last.source, last.offset + last.length):
            merged[-1] = last._replace(length=last.length + span.length)
        else:
            merged.append(span)
    return tuple(merged)


class SymbolicMemory:
    """The spans of every base signal at one point of the time step."""

    def __init__(self) -> None:
        self._spans: dict[Signal, list[Span]] = {}

    def _get_base_spans(self, base: Signal) -> list[Span]:
        if base not in self._spans:
            self._spans[base] = [Span(0, base, 0, base.size)]
        return self._spans[base]

    def read(self, signal: Signal, segments: Sequence[Segment] | None = None, start: int = 0) -> list[Span]:
        """Return the spans of `signal`, or of `segments` of its base, beginning at `start`."""
        base_spans, spans = self._get_base_spans(signal.base), []
        for offset, length in get_segments(signal) if segments is None else segments:
            spans += crop_spans(base_spans, offset, offset + length, start - offset)
            start += length
        return spans

    def read_concatenated(self, signals: Iterable[Signal]) -> list[Span]:
        spans, start = [], 0
        for signal in signals:
            spans += self.read(signal, start=start)
            start += signal.size
        return spans

    def write(
        self,
        signal: Signal,
        spans: Sequence[Span],
        *,
        is_increment: bool = False,
        segments: Sequence[Segment] | None = None,
    ) -> None:
        """Set or increment `signal`, or `segments` of its base."""
        base, start = signal.base, 0
        base_spans = self._get_base_spans(base)
        for offset, length in get_segments(signal) if segments is None else segments:
            if not is_increment:
                base_spans[:] = crop_spans(base_spans, 0, offset) + crop_spans(base_spans, offset + length, base.size)
            base_spans += crop_spans(spans, start, start + length, offset - start)
            start += length
