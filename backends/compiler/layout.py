"""Assignment of signals to the constant and state arrays of a program."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from nengo.builder import Signal
from numpy.typing import NDArray

from nengo_rl.backends.compiler.memory import Span, SymbolicMemory, crop_spans, merge_spans
from nengo_rl.backends.compiler.program import STEP_INDEX, Read

MAX_SHARED_SIZE = 16  # Each array costs a microsecond per call of the loop, so small constants share one.


class Bank(NamedTuple):
    """An input array of the program. The source of each of its spans is a base signal."""

    shape: tuple[int, ...]
    dtype: str
    spans: tuple[Span, ...]

    def pack(self, values: Mapping[Signal, NDArray]) -> NDArray:
        """Return the array. A signal that is not in `values` has its initial value."""
        array = np.zeros(math.prod(self.shape), self.dtype)
        for start, base, offset, length in self.spans:
            value = values.get(base, base.initial_value).reshape(-1)
            array[start : start + length] += value[offset : offset + length].astype(self.dtype, copy=False)
        return array.reshape(self.shape)


def get_dtype(signal: Signal, float_dtype: str) -> str:
    return "int32" if signal.dtype.kind in "iu" else float_dtype


class Layout:
    """Puts constants in the order in which they are read, and state in the order in which it is written.

    Args:
        written_dtypes: The dtype of each base signal that an operator writes.
        memory: The contents of the signals at the end of the time step.
        result_shapes: The shape of each computed array, by index.
    """

    def __init__(
        self, written_dtypes: Mapping[Signal, str], memory: SymbolicMemory, result_shapes: Mapping[int, tuple[int, ...]]
    ) -> None:
        self.constants: dict[Bank | str, tuple[Bank, int]] = {}  # The key of a shared bank is its dtype.
        self.state: list[tuple[Bank, int]] = []
        self._dtypes, self._memory, self._result_shapes = written_dtypes, memory, result_shapes
        self._locations: dict[Signal, tuple[int, int]] = {}
        self._array_indices = itertools.count(max(result_shapes, default=STEP_INDEX) + 1)

    def resolve_read(self, read: Read, can_share: bool = False) -> Read:
        """Replace the signal sources of `read` with banks. With `can_share`, a small constant joins the shared bank."""
        resolved = [span for span in read.spans if not isinstance(span.source, Signal)]
        signal_spans = [span for span in read.spans if isinstance(span.source, Signal)]
        state_spans = [span for span in signal_spans if span.source in self._dtypes]
        if constant_spans := tuple(span for span in signal_spans if span.source not in self._dtypes):
            # A bank that is padded to the read's shape would have to be added to all other spans.
            start, stop = 0, math.prod(read.shape)
            if len(constant_spans) < len(read.spans):
                start = min(span.start for span in constant_spans)
                stop = max(span.start + span.length for span in constant_spans)
            shape = read.shape if stop - start == math.prod(read.shape) else (stop - start,)
            bank = Bank(shape, read.dtype, tuple(crop_spans(constant_spans, start, stop, -start)))
            is_shared = can_share and stop - start <= MAX_SHARED_SIZE
            resolved.append(Span(start, *self._allocate_constant(bank, is_shared), stop - start))
        self.allocate_state([span.source for span in state_spans])
        for span in state_spans:
            source, base_offset = self._locations[span.source]
            resolved.append(span._replace(source=source, offset=base_offset + span.offset))
        return read._replace(spans=merge_spans(resolved))

    def _allocate_constant(self, bank: Bank, is_shared: bool) -> tuple[int, int]:
        """Return the index of the array that holds the contents of `bank`, and their offset in it."""
        key = bank.dtype if is_shared else bank
        if key not in self.constants:
            self.constants[key] = Bank((0,), bank.dtype, ()) if is_shared else bank, next(self._array_indices)
        target, source = self.constants[key]
        if not is_shared:
            return source, 0
        (offset,), size = target.shape, math.prod(bank.shape)
        spans = (*target.spans, *crop_spans(bank.spans, 0, size, offset))
        self.constants[key] = Bank((offset + size,), bank.dtype, spans), source
        return source, offset

    def allocate_results(self, bases: Iterable[Signal]) -> None:
        """Give one bank to those of `bases` that one computed array holds, which then needs no copy."""
        groups: dict[int, list[tuple[int, Signal]]] = defaultdict(list)
        for base in dict.fromkeys(bases):
            spans = self._memory.read(base)
            if len(spans) == 1 and spans[0].length == base.size and spans[0].source in self._result_shapes:
                groups[spans[0].source].append((spans[0].offset, base))
        for source, members in groups.items():
            self.allocate_state([base for _, base in sorted(members, key=lambda member: member[0])], source)

    def allocate_state(self, bases: Sequence[Signal], result: int | None = None) -> None:
        """Put those of `bases` that have no bank into a new one per dtype, if possible shaped like `result`."""
        new_bases = [base for base in dict.fromkeys(bases) if base not in self._locations]
        for dtype in dict.fromkeys(self._dtypes[base] for base in new_bases):
            members = [base for base in new_bases if self._dtypes[base] == dtype]
            source, spans, size = next(self._array_indices), [], 0
            for base in members:
                self._locations[base] = source, size
                spans.append(Span(size, base, 0, base.size))
                size += base.size
            shape = members[0].shape if len(members) == 1 else (size,)
            if result is not None and math.prod(self._result_shapes[result]) == size:
                shape = self._result_shapes[result]
            self.state.append((Bank(shape, dtype, tuple(spans)), source))
