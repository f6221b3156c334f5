"""The JAX loop that executes a Program."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import buffer_callback
from jax.experimental.xla_metadata import xla_metadata_call
from numpy.typing import NDArray

from nengo_rl.backends.compiler.host import call_host
from nengo_rl.backends.compiler.program import HostInstruction, KernelInstruction, Program
from nengo_rl.backends.compiler.reads import evaluate_read


class LoopInput(NamedTuple):
    """Arguments of one chunk. In a batch, all but the last two have a leading batch axis.

    `sample_rows` gives, per probe group and time step, the buffer row to write or -1.
    """

    state: Sequence[Any]
    constants: Sequence[Any]
    tables: Sequence[Any]
    token: Any
    sample_rows: Sequence[Any]
    step_limit: Any


class LoopOutput(NamedTuple):
    step_count: Array
    state: list[Array]
    token: Array
    probe_buffers: list[Array]


def run_host_instruction(instruction: HostInstruction, is_single_cpu: bool, argument: Array) -> Array:
    group_index, result_shape = instruction.group_index, (instruction.result_size + 1,)
    result_type = jax.ShapeDtypeStruct(result_shape, argument.dtype)

    def call_with_buffers(context: Any, result: Any, argument: Any) -> None:
        call_host(group_index, argument.__array__(), result.__array__())

    def call_with_copies(argument: Any) -> NDArray:
        argument = np.asarray(argument)
        result = np.empty(argument.shape[:-1] + result_shape, argument.dtype)
        for index in np.ndindex(argument.shape[:-1]):
            call_host(group_index, argument[index], result[index])
        return result

    # The dependence on the token keeps the call in the loop and in order. Declaring a side effect
    # instead would disable JAX's fast dispatch.
    if is_single_cpu:
        return buffer_callback(call_with_buffers, result_type)(argument)
    return jax.pure_callback(call_with_copies, result_type, argument, vmap_method="broadcast_all")


def run_kernels(instructions: Sequence[KernelInstruction], arrays: dict[int, Array]) -> dict[int, Array]:
    """Return the results of `instructions`, by array index."""
    results: dict[int, Array] = {}
    sources = ChainMap(results, arrays)
    for instruction in instructions:
        function = jax.vmap(instruction.function) if instruction.is_merged else instruction.function
        values = function({name: evaluate_read(read, sources) for name, read in instruction.arguments})
        for name, index in instruction.results:
            # Without the barrier, XLA recomputes a result in each of its consumers.
            is_inlined = instruction.function.is_inlined
            results[index] = values[name] if is_inlined else jax.lax.optimization_barrier(values[name])
    return results


def prepare_host_call(
    kernels: Sequence[KernelInstruction], host: HostInstruction, arrays: dict[int, Array], token: Array
) -> tuple[dict[int, Array], Array]:
    results = run_kernels(kernels, arrays)
    return results, jnp.append(evaluate_read(host.argument, arrays | results), token)


def finish_step(
    program: Program, kernels: Sequence[KernelInstruction], arrays: dict[int, Array]
) -> tuple[list[Array], list[Array], Array]:
    """Return the next state, the probe values, and whether a kernel requests a stop."""
    arrays = arrays | run_kernels(kernels, arrays)
    return (
        [evaluate_read(read, arrays) for read in program.next_state],
        [evaluate_read(probe.value, arrays) for probe in program.probes],
        evaluate_read(program.stop_flags, arrays).any(),
    )


def write_sample(buffer: Array, value: Array, row: Array, is_subsampled: bool) -> Array:
    def write_row(_: Any, buffer: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(buffer, value, row, axis=buffer.ndim - 2)

    # A loop of 0 or 1 iterations updates in place; lax.cond would copy the buffer.
    if is_subsampled:
        return jax.lax.fori_loop(0, (row >= 0).astype(np.int32), write_row, buffer)
    return write_row(0, buffer)


def compile_as_unit(function: Callable[..., Any], is_single_cpu: bool) -> Callable[..., Any]:
    """Have XLA's CPU backend emit `function` as one native routine instead of one per operation.

    Scheduling single operations costs more than most of them do, and it moves the loop, with its
    host calls, to a worker thread. XLA ignores the request if it cannot honor it.
    """
    if not is_single_cpu:
        return function
    return xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")


def run_iteration(program: Program, is_single_cpu: bool, inputs: LoopInput, carry: LoopOutput) -> LoopOutput:
    """Run one time step: the kernels before each host call, that call, and then the remainder."""
    index, token = carry.step_count, carry.token
    map_batch: Callable[..., Any] = jax.vmap if token.ndim else lambda function: function
    table_rows = [table[..., index, :] for table in inputs.tables]
    arrays = dict(
        zip(
            program.state + program.constants + program.tables,
            [*carry.state, *inputs.constants, *table_rows],
            strict=True,
        )
    )
    kernels: list[KernelInstruction] = []
    for instruction in program.instructions:
        if isinstance(instruction, KernelInstruction):
            kernels.append(instruction)
            continue
        results, argument = compile_as_unit(map_batch(partial(prepare_host_call, kernels, instruction)), is_single_cpu)(
            arrays, token
        )
        output = map_batch(partial(run_host_instruction, instruction, is_single_cpu))(argument)
        arrays, token, kernels = arrays | results | {instruction.result: output}, output[..., -1], []

    def complete_iteration(carry: LoopOutput) -> LoopOutput:
        state, values, is_stopping = map_batch(partial(finish_step, program, kernels))(
            arrays | dict(zip(program.state, carry.state, strict=True))
        )
        buffers = [
            write_sample(buffer, value, rows[index], probe.is_subsampled)
            for buffer, value, rows, probe in zip(
                carry.probe_buffers, values, inputs.sample_rows, program.probes, strict=True
            )
        ]
        return LoopOutput(carry.step_count + 1, state, jnp.where(is_stopping, -1, token), buffers)

    if not is_single_cpu or len(kernels) == len(program.instructions):
        return complete_iteration(carry)
    # A loop of one iteration keeps the copies that in-place updates need inside the unit.
    run_once = partial(jax.lax.while_loop, lambda carry: carry.step_count == index, complete_iteration)
    return compile_as_unit(run_once, is_single_cpu)(carry)


def create_loop(program: Program, is_single_cpu: bool) -> Callable[[LoopInput], LoopOutput]:
    """Return the function that runs up to `step_limit` steps, until no token is positive.

    Args:
        is_single_cpu: The loop runs one model, not a batch, on a CPU.
    """

    def run_chunk(inputs: LoopInput) -> LoopOutput:
        buffers = [
            jnp.zeros((*inputs.token.shape, probe.row_count, *probe.value.shape), program.dtype)
            for probe in program.probes
        ]
        # GPUs default to fewer mantissa bits; on a CPU the setting selects a slow code path.
        with jax.default_matmul_precision(None if is_single_cpu else "highest"):
            return jax.lax.while_loop(
                lambda carry: (carry.step_count < inputs.step_limit) & jnp.any(carry.token > 0),
                partial(run_iteration, program, is_single_cpu, inputs),
                LoopOutput(jnp.int32(0), list(inputs.state), inputs.token, buffers),
            )

    has_host_calls = any(isinstance(instruction, HostInstruction) for instruction in program.instructions)
    return run_chunk if has_host_calls else compile_as_unit(run_chunk, is_single_cpu)
