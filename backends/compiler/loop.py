"""The JAX loop that executes a Program."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from nengo_rl.backends.compiler.host import STOPPED, create_buffer_callback, create_copy_callback
from nengo_rl.backends.compiler.program import STEP_INDEX, HostInstruction, KernelInstruction, Program
from nengo_rl.backends.compiler.reads import evaluate_read
from nengo_rl.backends.internals.jax_api import call_with_buffers, use_precision
from nengo_rl.backends.internals.xla_api import compile_as_unit


class LoopInput(NamedTuple):
    """Arguments of one chunk. In a batch, the first four have a leading batch axis.

    The loop runs the rows from `start` to `stop` of the tables. Row 0 is time step `first_step`.

    Attributes:
        sample_rows: Per subsampled probe group and table row, the buffer row to write or -1.
        token: Identifies the Host, so that one compilation serves many simulators.
    """

    state: Sequence[Any]
    probe_buffers: Sequence[Any]
    constants: Sequence[Any]
    tables: Sequence[Any]
    sample_rows: Sequence[Any]
    token: Any
    first_step: Any
    start: Any
    stop: Any


class Carry(NamedTuple):
    """The variables of the loop. A host call can set `stop` to STOPPED, and clear `is_valid` to cancel the step."""

    state: list[Array]
    probe_buffers: list[Array]
    index: Array  # type: ignore[assignment]
    stop: Array
    is_valid: Array


def run_kernels(instructions: Sequence[KernelInstruction], arrays: dict[int, Array]) -> dict[int, Array]:
    """Return the results of `instructions`, by array index."""
    results: dict[int, Array] = {}
    sources = ChainMap(results, arrays)
    for instruction in instructions:
        function = jax.vmap(instruction.function) if instruction.is_merged else instruction.function
        arguments = {name: evaluate_read(read, sources) for name, read in instruction.arguments}
        with use_precision(instruction.dtype):
            values = function(arguments)
        for name, index in instruction.results:
            # Without the barrier, XLA recomputes a result in each of its consumers.
            is_inlined = instruction.function.is_inlined
            results[index] = values[name] if is_inlined else lax.optimization_barrier(values[name])
    return results


def prepare_host_call(
    kernels: Sequence[KernelInstruction], host: HostInstruction, used_later: set[int], arrays: dict[int, Array]
) -> tuple[dict[int, Array], Array]:
    results = run_kernels(kernels, arrays)
    return {index: results[index] for index in results if index in used_later}, evaluate_read(
        host.argument, arrays | results
    )


def finish_step(
    program: Program, kernels: Sequence[KernelInstruction], arrays: dict[int, Array]
) -> tuple[list[Array], list[Array], Array]:
    """Return the next state, the probe values and the stop flags."""
    arrays = arrays | run_kernels(kernels, arrays)
    return (
        [evaluate_read(read, arrays) for read in program.next_state],
        [evaluate_read(probe.value, arrays) for probe in program.probes],
        evaluate_read(program.stop_flags, arrays),
    )


def write_sample(buffer: Array, value: Array, row: Array, is_subsampled: bool) -> Array:
    def write_row(_: Any, buffer: Array) -> Array:
        return lax.dynamic_update_index_in_dim(buffer, value, row, buffer.ndim - 2, allow_negative_indices=False)

    # A loop of 0 or 1 iterations updates in place; lax.cond would copy the buffer.
    if is_subsampled:
        return lax.fori_loop(np.int32(0), (row >= 0).astype(np.int32), write_row, buffer)
    return write_row(0, buffer)


def select_row(table: Array, index: Array, axis: int) -> Array:
    return lax.dynamic_index_in_dim(table, index, axis, keepdims=False, allow_negative_indices=False)


class LoopBuilder:
    """Traces the time steps of `program` on `inputs`."""

    def __init__(self, program: Program, is_cpu: bool, is_batched: bool, inputs: LoopInput) -> None:
        self.program, self.is_cpu, self.is_batched, self.inputs = program, is_cpu, is_batched, inputs

    def create_unit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return compile_as_unit(function) if self.is_cpu and not self.is_batched else function

    def map_members(self, function: Callable[..., Any], carry: Carry, results: dict[int, Array]) -> Any:
        """Call `function` with the inputs of the step and `results`, by array index, for each member."""
        program, inputs = self.program, self.inputs
        rows = [select_row(table, carry.index, table.ndim - 2) for table in inputs.tables]
        indices = program.state + program.constants + program.tables
        arrays = dict(zip(indices, [*carry.state, *inputs.constants, *rows], strict=True)) | results
        step = lax.add(inputs.first_step, lax.convert_element_type(carry.index, inputs.first_step.dtype))

        def run_member(arrays: dict[int, Array]) -> Any:
            return function(arrays | {STEP_INDEX: step})

        return jax.vmap(run_member)(arrays) if self.is_batched else run_member(arrays)

    def call_host(self, instruction: HostInstruction, argument: Array, carry: Carry) -> tuple[Carry, Array]:
        """The dependence on `stop` keeps the calls in the loop and in order."""
        flags, operands = [carry.stop, carry.is_valid], [self.inputs.token, argument]
        result_type = jax.ShapeDtypeStruct((*argument.shape[:-1], instruction.result_size), argument.dtype)
        if self.is_cpu:
            if instruction.can_inspect and not self.is_batched:
                operands += [*carry.state, *carry.probe_buffers]
            outputs = call_with_buffers(create_buffer_callback(instruction.group_index), flags, operands, result_type)
        else:
            # JAX converts a callback's arrays to the default precision, which is not the loop's.
            types = [jax.ShapeDtypeStruct((), flag.dtype) for flag in flags]
            types.append(jax.ShapeDtypeStruct((*result_type.shape, argument.dtype.itemsize), np.uint8))
            callback = create_copy_callback(instruction, argument.dtype)
            outputs = jax.pure_callback(
                callback, types, *flags, operands[0], lax.bitcast_convert_type(argument, np.uint8)
            )
            outputs[2] = lax.bitcast_convert_type(outputs[2], argument.dtype)
        return carry._replace(stop=outputs[0], is_valid=outputs[1]), outputs[2]

    def commit_step(self, kernels: Sequence[KernelInstruction], results: dict[int, Array], carry: Carry) -> Carry:
        """Run `kernels`, and store the next state and the probe samples."""
        program, sample_rows = self.program, iter(self.inputs.sample_rows)
        state, values, stop_flags = self.map_members(partial(finish_step, program, kernels), carry, results)
        buffers = []
        for buffer, value, probe in zip(carry.probe_buffers, values, program.probes, strict=True):
            row = select_row(next(sample_rows), carry.index, 0) if probe.is_subsampled else carry.index
            buffers.append(write_sample(buffer, value, row, probe.is_subsampled))
        can_stop = program.stop_flags.spans and not self.is_batched
        stop = jnp.where(stop_flags.any(), np.int32(STOPPED), carry.stop) if can_stop else carry.stop
        return Carry(state, buffers, lax.add(carry.index, np.int32(1)), stop, carry.is_valid)

    def run_step(self, carry: Carry) -> Carry:
        """Run one time step: the kernels before each host call, that call, and then the remainder."""
        kernels: list[KernelInstruction] = []
        results: dict[int, Array] = {}
        for position, instruction in enumerate(self.program.instructions):
            if isinstance(instruction, KernelInstruction):
                kernels.append(instruction)
                continue
            used_later = self.program.find_sources(position + 1)
            prepare = partial(self.map_members, partial(prepare_host_call, kernels, instruction, used_later))
            is_needed = instruction.argument.spans or any(i in used_later for k in kernels for _, i in k.results)
            if is_needed or self.is_batched:
                new_results, argument = self.create_unit(prepare)(carry, results)
            else:
                new_results, argument = {}, evaluate_read(instruction.argument, {})
            carry, output = self.call_host(instruction, argument, carry)
            results, kernels = results | new_results | {instruction.result: output}, []
        if not results:
            return self.commit_step(kernels, results, carry)

        def commit_once(carry: Carry) -> Carry:
            # XLA does not make a unit of a loop with large concurrent kernels, unless they are in a unit too.
            return self.create_unit(partial(self.commit_step, kernels))(results, carry)._replace(
                is_valid=jnp.asarray(False)
            )

        # A loop of 0 or 1 iterations keeps the copies that in-place updates need inside the unit.
        committed = self.create_unit(partial(lax.while_loop, lambda carry: carry.is_valid, commit_once))(carry)
        return committed._replace(is_valid=carry.is_valid)


def run_loop(program: Program, is_cpu: bool, is_batched: bool, inputs: LoopInput) -> list[Array]:
    """Return the state, the probe buffers, and the first `status_count` of the last `index` and `stop`."""

    def run_steps(inputs: LoopInput) -> list[Array]:
        carry = lax.while_loop(
            lambda carry: lax.lt(carry.index, carry.stop),
            LoopBuilder(program, is_cpu, is_batched, inputs).run_step,
            Carry(list(inputs.state), list(inputs.probe_buffers), inputs.start, inputs.stop, jnp.asarray(True)),
        )
        status = [carry.index, carry.stop][: program.status_count]
        return [*carry.state, *carry.probe_buffers, *status]

    has_host_calls = any(isinstance(instruction, HostInstruction) for instruction in program.instructions)
    return (compile_as_unit(run_steps) if is_cpu and not is_batched and not has_host_calls else run_steps)(inputs)
