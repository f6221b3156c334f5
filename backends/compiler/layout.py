"""Assignment of signals to the constant and state arrays of a program."""

import itertools
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from nengo.builder import Signal
from numpy.typing import NDArray

from nengo_rl.backends.compiler.memory import Run, merge_runs
from nengo_rl.backends.compiler.program import Read


@dataclass(frozen=True)
class Bank:
    """An input array of the program. The source of each of its runs is a base signal."""

    shape: tuple[int, ...]
    dtype: str
    runs: tuple[Run, ...]

    def pack(self, values: Mapping[Signal, NDArray]) -> NDArray:
        """Return the array. A signal that is not in `values` has its initial value."""
        array = np.zeros(math.prod(self.shape), self.dtype)
        for start, base, offset, length in self.runs:
            value = values.get(base, base.initial_value).reshape(-1)
            array[start : start + length] += value[offset : offset + length].astype(self.dtype)
        return array.reshape(self.shape)


class Layout:
    """Creates banks on first read, so that each matches the order in which it is read."""

    def __init__(self, written_bases: Container[Signal], dtype: str) -> None:
        self.dtype = dtype
        self.constants: dict[Bank, int] = {}
        self.state: list[tuple[Bank, int]] = []
        self._written_bases = written_bases
        self._locations: dict[Signal, tuple[int, int]] = {}
        self._array_indices = itertools.count()

    def allocate_index(self) -> int:
        return next(self._array_indices)

    def get_dtype(self, signal: Signal) -> str:
        return "int32" if signal.dtype.kind in "iu" else self.dtype

    def create_read(self, runs: Sequence[Run], shape: tuple[int, ...], dtype: str) -> Read:
        """Replace the signal sources in `runs` with banks."""
        resolved = [run for run in runs if not isinstance(run.source, Signal)]
        signal_runs = [run for run in runs if isinstance(run.source, Signal)]
        state_runs = [run for run in signal_runs if run.source in self._written_bases]
        if constant_runs := tuple(run for run in signal_runs if run.source not in self._written_bases):
            bank = Bank(shape, dtype, constant_runs)
            if bank not in self.constants:
                self.constants[bank] = self.allocate_index()
            resolved.append(Run(0, self.constants[bank], 0, math.prod(shape)))
        self.allocate_state([run.source for run in state_runs])
        for run in state_runs:
            source, base_offset = self._locations[run.source]
            resolved.append(run._replace(source=source, offset=base_offset + run.offset))
        return Read(shape, dtype, merge_runs(resolved))

    def allocate_state(self, bases: Sequence[Signal]) -> None:
        """Put those of `bases` that have no bank into a new one per dtype."""
        new_bases = [base for base in dict.fromkeys(bases) if base not in self._locations]
        for dtype in dict.fromkeys(map(self.get_dtype, new_bases)):
            members = [base for base in new_bases if self.get_dtype(base) == dtype]
            source, runs, size = self.allocate_index(), [], 0
            for base in members:
                self._locations[base] = source, size
                runs.append(Run(size, base, 0, base.size))
                size += base.size
            shape = members[0].shape if len(members) == 1 else (size,)
            self.state.append((Bank(shape, dtype, tuple(runs)), source))
