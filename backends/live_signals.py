"""`Simulator.signals`: NumPy arrays that follow the compiled loop's signals, and whose edits reach it."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from nengo.builder import Signal


class Mirror:
    """A copy of a base signal's value, and the bytes that it had when it was last synchronized."""

    def __init__(self, base: Signal, value: Any) -> None:
        self.value: Any = value.copy() if base.sparse else np.array(value, base.dtype)
        self.array: Any = self.value.data if base.sparse else self.value
        self.synchronized_bytes = self.array.tobytes()
        self._get_handle: Callable[[], Any] | None = None

    @property
    def is_edited(self) -> bool:
        return self.array.tobytes() != self.synchronized_bytes

    @property
    def is_referenced(self) -> bool:
        return self._get_handle is None or self._get_handle() is not None

    def get_handle(self) -> Any:
        """Return an array on the same memory, which each view of it keeps alive."""
        if (handle := self._get_handle and self._get_handle()) is None:
            handle = np.asarray(memoryview(self.array))
            self._get_handle = weakref.ref(handle)
        return handle


class LiveSignals(Mapping[Signal, Any]):
    """The interface of Nengo's SignalDict. Only the arrays that someone still holds are synchronized."""

    def __init__(
        self,
        signals: Iterable[Signal],
        read_signal: Callable[[Signal], Any],
        write_signals: Callable[[dict[Signal, Any]], None],
    ) -> None:
        self._signals = dict.fromkeys(key for signal in signals for key in (signal.base, signal))
        self._read_signal, self._write_signals = read_signal, write_signals
        self.mirrors: dict[Signal, Mirror] = {}

    def __len__(self) -> int:
        return len(self._signals)

    def __iter__(self) -> Iterator[Signal]:
        return iter(self._signals)

    def __contains__(self, signal: object) -> bool:
        return signal in self._signals

    def __getitem__(self, signal: Signal) -> Any:
        if not isinstance(signal, Signal) or (base := signal.base) not in self._signals:
            raise KeyError(signal)
        if base not in self.mirrors:
            self.mirrors[base] = Mirror(base, self._read_signal(base))
        if base.sparse:
            return self.mirrors[base].value
        handle = self.mirrors[base].get_handle()
        return (
            np.ndarray(signal.shape, signal.dtype, handle, signal.offset, signal.strides) if signal.is_view else handle
        )

    def __setitem__(self, signal: Signal, value: Any) -> None:
        self[signal][...] = value

    def reset(self, signal: Signal) -> None:
        if not signal.readonly:
            self[signal] = signal.initial_value

    def has_edits(self) -> bool:
        return any(mirror.is_edited for mirror in self.mirrors.values())

    def apply_edits(self) -> None:
        """Write the arrays that were edited to the simulation."""
        if edited := {base: mirror for base, mirror in self.mirrors.items() if mirror.is_edited}:
            self._write_signals({base: mirror.value for base, mirror in edited.items()})
            for mirror in edited.values():
                mirror.synchronized_bytes = mirror.array.tobytes()

    def refresh(self) -> None:
        """Copy the simulation's values to the arrays without pending edits, or drop them if nobody holds them."""
        for base, mirror in list(self.mirrors.items()):
            if base.sparse or mirror.is_edited:
                continue
            if mirror.is_referenced:
                mirror.array[...] = self._read_signal(base)
                mirror.synchronized_bytes = mirror.array.tobytes()
            else:
                del self.mirrors[base]
