"""The JAX loop that executes a Program."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import buffer_callback
from numpy.typing import NDArray

from nengo_rl.backends.compiler.host import call_host
from nengo_rl.backends.compiler.program import HostInstruction, Program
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


def run_host_instruction(instruction: HostInstruction, argument: Array, platform: str) -> Array:
    group_index, result_shape = instruction.group_index, (instruction.result_size + 1,)
    result_type = jax.ShapeDtypeStruct(result_shape, argument.dtype)

    def call_with_buffers(context: Any, result: Any, argument: Any) -> None:
        call_host(group_index, np.asarray(argument), np.asarray(result))

    def call_with_copies(argument: Any) -> NDArray:
        argument = np.asarray(argument)
        result = np.empty(argument.shape[:-1] + result_shape, argument.dtype)
        for index in np.ndindex(argument.shape[:-1]):
            call_host(group_index, argument[index], result[index])
        return result

    if platform == "cpu":
        return buffer_callback(call_with_buffers, result_type, has_side_effect=True)(argument)
    # The dependence on the token keeps this call in the loop and in order.
    return jax.pure_callback(call_with_copies, result_type, argument, vmap_method="broadcast_all")


def run_step(
    program: Program, platform: str, state: list[Array], constants: list[Array], inputs: list[Array], token: Array
) -> tuple[list[Array], Array, list[Array]]:
    """Return the next state, the token and the probe values of one time step."""
    indices = program.state + program.constants + program.tables
    arrays = dict(zip(indices, [*state, *constants, *inputs], strict=True))
    for instruction in program.instructions:
        if isinstance(instruction, HostInstruction):
            argument = jnp.append(evaluate_read(instruction.argument, arrays), token)
            arrays[instruction.result] = run_host_instruction(instruction, argument, platform)
            token = arrays[instruction.result][-1]
            continue
        function = jax.vmap(instruction.function) if instruction.is_merged else instruction.function
        results = function({name: evaluate_read(read, arrays) for name, read in instruction.arguments})
        for name, index in instruction.results:
            # Without the barrier, XLA recomputes a result in each of its consumers.
            is_inlined = instruction.function.is_inlined
            arrays[index] = results[name] if is_inlined else jax.lax.optimization_barrier(results[name])
    next_state = [evaluate_read(read, arrays) for read in program.next_state]
    return next_state, token, [evaluate_read(probe.value, arrays) for probe in program.probes]


def write_sample(buffer: Array, value: Array, row: Array, is_subsampled: bool) -> Array:
    def write_row(_: Any, buffer: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(buffer, value, row, axis=buffer.ndim - 2)

    # A loop of 0 or 1 iterations updates in place; lax.cond would copy the buffer.
    if is_subsampled:
        return jax.lax.fori_loop(0, (row >= 0).astype(np.int32), write_row, buffer)
    return write_row(0, buffer)


def create_loop(program: Program, platform: str) -> Callable[[LoopInput], LoopOutput]:
    """Return the function that runs up to `step_limit` steps, until a token becomes negative."""

    def run_chunk(inputs: LoopInput) -> LoopOutput:
        batch_shape = inputs.token.shape
        step_function = partial(run_step, program, platform)
        advance = jax.vmap(step_function) if batch_shape else step_function

        def run_iteration(carry: LoopOutput) -> LoopOutput:
            index = carry.step_count
            table_rows = [table[..., index, :] for table in inputs.tables]
            state, token, values = advance(carry.state, list(inputs.constants), table_rows, carry.token)
            buffers = [
                write_sample(buffer, value, rows[index], probe.is_subsampled)
                for buffer, value, rows, probe in zip(
                    carry.probe_buffers, values, inputs.sample_rows, program.probes, strict=True
                )
            ]
            return LoopOutput(index + 1, state, token, buffers)

        buffers = [
            jnp.zeros((*batch_shape, probe.row_count, *probe.value.shape), program.dtype)
            for probe in program.probes
        ]
        with jax.default_matmul_precision(None if platform == "cpu" else "highest"):
            return jax.lax.while_loop(
                lambda carry: (carry.step_count < inputs.step_limit) & jnp.all(carry.token > 0),
                run_iteration,
                LoopOutput(jnp.int32(0), list(inputs.state), inputs.token, buffers),
            )

    return run_chunk
