"""Calls from the compiled loop to Python, which always run on the thread that started the loop.

A call can cancel its time step, which ends the loop with the state from before that step. The
next loop repeats the step, and receives the stored results of the calls that had completed.
"""

import itertools
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.compiler.program import HostInstruction

STOPPED = -1  # The value of the loop's `remaining_count` that ends it after the current step.

_hosts_by_thread: dict[int, Host] = {}
_hosts_by_token: WeakValueDictionary[int, Host] = WeakValueDictionary()
_tokens = itertools.count()


class Group(Protocol):
    """Operators that share one call. `run` sets `result` from `argument`, in time step `step`."""

    result: Any

    def run(self, argument: NDArray, step: int) -> None: ...


class Host:
    """Runs the host groups of one loop.

    Attributes:
        step: The number of the time step of the last call.
        buffers: During a call, the state and the probe buffers from before the step, if the loop passed them.
        error: The exception that cancelled the step, if any.
        should_stop: Evaluated after each call; true ends the loop after the time step.
        before_inspection: Called before each call that has `buffers`.
        has_edits: Evaluated after each such call; true cancels the step, so that it is repeated with the edits.
    """

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups, self.token = groups, next(_tokens) % 2**31
        _hosts_by_token[self.token] = self
        self.step = self._thread = 0
        self.buffers: Sequence[Any] = ()
        self.error: BaseException | None = None
        self.should_stop: Callable[[], Any] | None = None
        self.before_inspection: Callable[[], None] | None = None
        self.has_edits: Callable[[], bool] | None = None
        self.is_calling = self.is_cancelled = False
        self._completed_count = 0  # Of the groups, in the cancelled step.
        self._deferred_call: tuple[int, NDArray] | None = None

    def run_loop(self, loop: Callable[[Any], Any], arguments: Any, completed_steps: int) -> tuple[list[Any], int]:
        """Serve the calls of `loop(arguments)`. Return its arrays, and the value of the last, an integer."""
        self.step, self.is_cancelled, thread = completed_steps, False, get_ident()
        self._thread, outer_host, _hosts_by_thread[thread] = thread, _hosts_by_thread.get(thread), self
        try:
            outputs = loop(arguments)
            outputs[-1].block_until_ready()  # np.asarray would wait too, but can deadlock with a callback.
            return outputs, np.asarray(outputs[-1]).item()
        finally:
            if outer_host is None:
                del _hosts_by_thread[thread]
            else:
                _hosts_by_thread[thread] = outer_host

    def call(self, index: int, argument: NDArray, result: NDArray, buffers: Sequence[Any]) -> bool:
        """Write the result of group `index`, and return whether the loop ends with this step."""
        if index == 0:
            self.step += 1
        if index >= self._completed_count and not self.is_cancelled:
            self._run_group(index, argument, buffers)
        try:
            if not self.is_cancelled:
                result[...] = self.groups[index].result
                if index == len(self.groups) - 1:
                    self._completed_count = 0
                return bool(self.should_stop and self.should_stop())
        except BaseException as error:
            self.error, self.is_cancelled = error, True
        result[...] = 0
        return True

    def _run_group(self, index: int, argument: NDArray, buffers: Sequence[Any]) -> None:
        self.buffers, self.is_calling = buffers, True
        try:
            if buffers and self.before_inspection:
                self.before_inspection()
            self.groups[index].run(argument, self.step)
            if buffers and self.has_edits and self.has_edits():
                self.is_cancelled, self._completed_count = True, index + 1
        except BaseException as error:  # The simulator raises it outside the loop.
            self.error, self.is_cancelled = error, True
        self.buffers, self.is_calling = (), False

    def defer_call(self, index: int, argument: NDArray, result: NDArray) -> bool:
        """Do as `call` does, but cancel the step instead of running the group."""
        if index < self._completed_count and not self.is_cancelled:
            result[...] = self.groups[index].result
            self.step += index == 0
            if index == len(self.groups) - 1:
                self._completed_count = 0
            return False
        if not self.is_cancelled:
            self._deferred_call, self.is_cancelled = (index, argument.copy()), True
        result[...] = 0
        return True

    def finish_calls(self, completed_steps: int) -> None:
        """After the loop, run the call that was deferred, or raise the error that ended the loop."""
        if self.error is not None:
            error, self.error, self._completed_count = self.error, None, 0
            raise error
        if self._deferred_call is not None:
            (index, argument), self._deferred_call, self._completed_count = self._deferred_call, None, 0
            self.groups[index].run(argument, completed_steps + 1)
            self._completed_count = index + 1

    @property
    def is_in_step(self) -> bool:
        """Whether a cancelled step has completed calls, and must be repeated."""
        return self._completed_count > 0

    @property
    def is_on_this_thread(self) -> bool:
        """Whether the loop runs on the current thread."""
        return self._thread == get_ident()

    def discard_results(self) -> None:
        self._completed_count = 0


def create_buffer_callback(index: int) -> Callable[..., None]:
    """Return the callback of group `index` on a CPU, where XLA can move the loop to a worker thread."""

    def call_group(context: Any, stop: Any, is_valid: Any, token: Any, argument: Any, *buffers: Any) -> None:
        if (host := _hosts_by_thread.get(get_ident())) is not None:
            is_last = host.call(index, argument.__array__(), buffers[-1].__array__(), buffers[:-3])
        else:
            host = _hosts_by_token[token.__array__().item()]
            is_last = host.defer_call(index, argument.__array__(), buffers[-1].__array__())
        if is_last:
            buffers[-3].__array__()[...], buffers[-2].__array__()[...] = STOPPED, not host.is_cancelled

    return call_group


def create_copy_callback(instruction: HostInstruction, dtype: np.dtype) -> Callable[..., list[NDArray]]:
    """Return a group's callback on a GPU. Its argument and its result are the bytes of `dtype`."""

    def call_group(stop: Any, is_valid: Any, token: Any, argument_bytes: Any) -> list[NDArray]:
        host, argument = _hosts_by_token[int(token)], np.array(argument_bytes).view(dtype)[..., 0]
        result = np.empty((*argument.shape[:-1], instruction.result_size), dtype)
        if _hosts_by_thread.get(get_ident()) is host and not instruction.can_inspect:
            is_last = host.call(instruction.group_index, argument, result, ())
        else:  # Outside the loop, the state is accessible.
            is_last = host.defer_call(instruction.group_index, argument, result)
        flags = [np.array(STOPPED if is_last else stop, np.int32), np.array(not host.is_cancelled)]
        return [*flags, result[..., None].view(np.uint8)]

    return call_group
