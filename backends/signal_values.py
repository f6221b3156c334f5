"""Host arrays of signals."""

from collections.abc import Callable
from typing import Any

from nengo.builder import Signal
from nengo.builder.signal import SignalDict
from numpy.typing import NDArray


class SignalValues(SignalDict):
    """A SignalDict that adds each signal on first use.

    Attributes:
        copied_constants: The read-only signals that have arrays of their own.
    """

    def __init__(self) -> None:
        super().__init__()
        self.copied_constants: set[Signal] = set()

    def __getitem__(self, signal: Signal) -> Any:
        if signal.base not in self:
            self.init(signal.base)
        return super().__getitem__(signal)

    def make_writable(self, base: Signal) -> Any:
        """Return the array of `base`. That of a read-only signal is replaced, because the model shares it."""
        if base.readonly and base not in self.copied_constants:
            self.copied_constants.add(base)
            dict.__setitem__(self, base, self[base].copy())
            for view in [signal for signal in self if signal.is_view and signal.base is base]:
                del self[view]
        return self[base]


class DerivedSignal(Signal):
    """The constant `derive(source)`, which follows edits of `source`."""

    def __init__(self, source: Signal, derive: Callable[[Any], NDArray], value: Any) -> None:
        super().__init__(derive(value), name=source.name, readonly=True)
        self.source, self.derive = source, derive
