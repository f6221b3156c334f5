"""Recomputation of the signals that the loop computes within a time step and does not store."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from nengo.builder import Signal
from numpy.typing import NDArray

from nengo_rl.backends.compiler.execution import Execution
from nengo_rl.backends.compiler.loop import run_kernels
from nengo_rl.backends.compiler.program import STEP_INDEX, HostInstruction, KernelInstruction, Program
from nengo_rl.backends.devices import use_cpu
from nengo_rl.backends.internals.jax_api import use_precision


class StepInput(NamedTuple):
    """A time step's number, and the state before it."""

    step: int
    state: Sequence[NDArray]


@lru_cache(maxsize=8)
def compile_kernels(program: Program) -> Callable[[dict[int, Any]], dict[int, Any]]:
    kernels = [instruction for instruction in program.instructions if isinstance(instruction, KernelInstruction)]
    return jax.jit(partial(run_kernels, kernels))


def compute_transient(execution: Execution, step_input: StepInput, base: Signal) -> NDArray:
    """Return the value of `base` in that step, from the latest results of the host operators."""
    plan, program, step = execution.plan, execution.plan.program, step_input.step
    rows = [table.get_row(step).astype(program.dtype) for table in plan.tables]
    inputs = [*step_input.state, *map(np.asarray, execution.runner.constants), *rows]
    arrays = dict(zip(program.state + program.constants + program.tables, inputs, strict=True))
    arrays[STEP_INDEX] = np.array(step, np.int32 if step < 2**31 else np.int64)
    for call in program.instructions:
        if isinstance(call, HostInstruction):
            arrays[call.result] = np.resize(
                np.asarray(execution.groups[call.group_index].result, program.dtype), call.result_size
            )
    with use_precision(program.dtype), use_cpu():
        arrays |= compile_kernels(program)(arrays)
    value = np.zeros(base.size, base.dtype)
    for start, source, offset, length in plan.get_final_spans(base):
        if source in execution.locations:
            bank_index, index = execution.locations[source]
            array = step_input.state[bank_index].reshape(-1)[index]
        else:
            array = execution.values[source] if isinstance(source, Signal) else np.asarray(arrays[source])
        value[start : start + length] += array.reshape(-1)[offset : offset + length].astype(base.dtype)
    return value.reshape(base.shape)
