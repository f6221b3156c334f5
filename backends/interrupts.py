"""Deferral of signals to a point where the simulation state is consistent."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def defer_signals(*signal_numbers: int) -> Iterator[Callable[[], bool]]:
    """Yield a function that tells whether a signal was received, and deliver the first one on exit.

    A second SIGINT raises KeyboardInterrupt at once. Ignored signals stay ignored, and only the
    main thread receives any.
    """
    received: list[int] = []

    def has_signal() -> bool:
        return len(received) > 0

    if threading.current_thread() is not threading.main_thread():
        yield has_signal
        return

    def record_signal(signal_number: int, frame: FrameType | None) -> None:
        if signal_number in received and signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(signal_number)

    handlers = {
        number: signal.signal(number, record_signal)
        for number in signal_numbers
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield has_signal
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
