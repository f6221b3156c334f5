"""Calls of a compiled loop, whose arrays stay on the device between them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.compiler.compilation import compile_loop, get_types
from nengo_rl.backends.compiler.host import Host
from nengo_rl.backends.compiler.loop import LoopInput
from nengo_rl.backends.compiler.plan import Plan
from nengo_rl.backends.devices import check_not_forked
from nengo_rl.backends.internals.jax_api import Executable, put_array

MAX_INT32 = 2**31 - 1


@lru_cache(maxsize=8192)
def put_integer(value: int, device: Any, is_wide: bool = False) -> Any:
    return put_array(np.array(value, np.int64 if is_wide else np.int32), device)


class Window:
    """The input tables and the probes' sample times for `length` steps that follow `completed_steps`.

    Attributes:
        sample_counts: Per probe group, the number of samples before each row.
    """

    def __init__(self, plan: Plan, completed_steps: int, length: int, rows: Sequence[NDArray], device: Any) -> None:
        self.completed_steps, self.length = completed_steps, length
        self.is_wide = completed_steps + length > MAX_INT32
        self.sample_counts: list[Sequence[int]] = []
        self.tables, self.sample_rows = [], []
        for values in rows:
            table = np.zeros((*values.shape[:-2], plan.chunk_size, values.shape[-1]), plan.program.dtype)
            table[..., :length, :] = values
            self.tables.append(put_array(table, device))
        for period in plan.probe_groups:
            self.sample_counts.append(range(length + 1))
            if period > 1:
                is_sampled = (completed_steps + 1 + np.arange(plan.chunk_size)) % period < 1
                counts = is_sampled.cumsum()
                self.sample_counts[-1] = [0, *counts.tolist()]
                self.sample_rows.append(put_array(np.where(is_sampled, counts - 1, -1).astype(np.int32), device))
        self.first_step = put_integer(completed_steps + 1, device, self.is_wide)

    def select_samples(self, buffers: Sequence[Any], first_count: int, last_count: int) -> list[NDArray]:
        """Return views of the samples between two numbers of completed steps."""
        start, stop = first_count - self.completed_steps, last_count - self.completed_steps
        return [
            np.asarray(buffers[index])[..., counts[start] : counts[stop], :]
            for index, counts in enumerate(self.sample_counts)
        ]


class ChunkRunner:
    """The arrays and the loop of a model, or of a batch of `batch_shape` with the same plan.

    Args:
        get_rows: Returns each table's rows for a first step and a number of steps.

    Attributes:
        state: One array per bank. The loop overwrites them; after putting a NumPy array here or in
            `constants`, set `needs_upload`.
    """

    def __init__(
        self,
        plan: Plan,
        device: Any,
        host: Host,
        get_rows: Callable[[int, int], list[NDArray]],
        batch_shape: tuple[int, ...] = (),
    ) -> None:
        self.plan, self.device, self.host, self._get_rows, self._batch_shape = plan, device, host, get_rows, batch_shape
        self.state: list[Any] = []
        self.constants: list[Any] = []
        self.probe_buffers: list[Any] = []
        self.needs_upload = True
        self.window: Window | None = None
        self._loops: dict[bool, Executable] = {}
        self._fixed_arguments: list[Any] = []
        self._has_stop_flags = bool(plan.program.stop_flags.spans)
        self._can_end_early = self._has_stop_flags or plan.program.has_host_calls
        self._next_row: tuple[int, Any] = -1, None  # The loop's last output, which saves uploading the next start.

    def _upload_arrays(self) -> None:
        program = self.plan.program
        self.probe_buffers = self.probe_buffers or [
            np.zeros((*self._batch_shape, probe.row_count, *probe.value.shape), program.dtype)
            for probe in program.probes
        ]
        for arrays in (self.state, self.constants, self.probe_buffers):
            arrays[:] = [put_array(array, self.device) if isinstance(array, np.ndarray) else array for array in arrays]

    def restore_state(self, state: Sequence[NDArray]) -> None:
        """Replace the arrays that an interrupted call of the loop has consumed."""
        self.state, self.probe_buffers, self.needs_upload = list(state), [], True

    def prepare_loop(self, completed_steps: int, max_steps: int) -> Window:
        """Compile the loop, upload its arrays, and return a window with the next step."""
        check_not_forked()
        window = self.window
        if window is None or not 0 <= completed_steps - window.completed_steps < window.length:
            # The length grows with the run, so that a short one draws few rows.
            length = min(self.plan.chunk_size, max(max_steps, completed_steps) if self.plan.tables else MAX_INT32)
            window = Window(
                self.plan, completed_steps, length, self._get_rows(completed_steps + 1, length), self.device
            )
        elif not self.needs_upload:
            return window
        self._upload_arrays()
        token = put_integer(self.host.token, self.device)
        arrays = self.state, self.probe_buffers, self.constants, window.tables, window.sample_rows
        if window.is_wide not in self._loops:
            types = get_types(LoopInput(*arrays, token, window.first_step, token, token))
            self._loops[window.is_wide] = compile_loop(self.plan.program, self.device, bool(self._batch_shape), types)
        self._fixed_arguments = [*self.constants, *window.tables, *window.sample_rows, token, window.first_step]
        self.window, self.needs_upload = window, False
        return window

    def run(self, window: Window, completed_steps: int, max_steps: int) -> tuple[int, bool]:
        """Run up to `max_steps` steps of `window`. Return their number, and whether a kernel requested a stop."""
        loop, start = self._loops[window.is_wide], completed_steps - window.completed_steps
        step_count, state_count, is_stopped = min(max_steps, window.length - start), len(self.state), False
        start_array = self._next_row[1] if self._next_row[0] == start else put_integer(start, self.device)
        limits = start_array, put_integer(step_count, self.device)
        arguments = [*self.state, *self.probe_buffers, *self._fixed_arguments, *limits]
        if self._can_end_early:
            outputs, status = self.host.run_loop(loop, arguments, completed_steps)
            if self._has_stop_flags:
                del outputs[-1]
                is_stopped, status = status < 0 and not self.host.is_cancelled, np.asarray(outputs[-1]).item()
            step_count = status - start
        else:
            outputs = loop(arguments)
        self._next_row = start + step_count, outputs.pop()
        self.state, self.probe_buffers = outputs[:state_count], outputs[state_count:]
        return step_count, is_stopped
