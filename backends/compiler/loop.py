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
from nengo_rl.backends.internals.jax_api import call_fused, call_with_buffers, use_precision
from nengo_rl.backends.internals.xla_api import compile_as_unit


class LoopInput(NamedTuple):
    """Arguments of one chunk. In a batch, the first four have a leading batch axis.

    The loop runs `step_count` >= 1 rows of the tables, from row `start` on. Row 0 is time step `first_step`.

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
    step_count: Any


class Carry(NamedTuple):
    """The variables of the loop.

    A host call can set `remaining_count` to STOPPED, and clear `is_valid` to cancel the step.
    `is_running` is `remaining_count > 0`. It is computed with the counters, which saves compiling a routine.
    """

    state: list[Array]
    probe_buffers: list[Array]
    index: Array  # type: ignore[assignment]
    remaining_count: Array
    is_valid: Array | np.bool_
    is_running: Array | np.bool_


def run_kernels(
    instructions: Sequence[KernelInstruction], arrays: dict[int, Array], can_fuse: bool = False
) -> dict[int, Array]:
    """Return the results of `instructions`, by array index. `can_fuse` requires a CPU and no batch."""
    results: dict[int, Array] = {}
    sources = ChainMap(results, arrays)
    for instruction in instructions:
        function = jax.vmap(instruction.function) if instruction.is_merged else instruction.function
        arguments = {name: evaluate_read(read, sources) for name, read in instruction.arguments}
        is_fused = can_fuse and instruction.function.is_elementwise and len(instruction.results) > 1
        # jax.numpy traces faster without jit, but a user's lax.scan would be unrolled.
        with use_precision(instruction.dtype), jax.disable_jit(instruction.is_stock):
            values = call_fused(function, arguments) if is_fused else function(arguments)
        for name, index in instruction.results:
            # Without the barrier, XLA recomputes a result in each of its consumers.
            needs_barrier = not (is_fused or instruction.function.is_inlined)
            results[index] = lax.optimization_barrier(values[name]) if needs_barrier else values[name]
    return results


def write_sample(buffer: Array, value: Array, row: Array, is_subsampled: bool) -> Array:
    def write_row(_: Any, buffer: Array) -> Array:
        return lax.dynamic_update_index_in_dim(buffer, value, row, buffer.ndim - 2, allow_negative_indices=False)

    # A loop of 0 or 1 iterations updates in place; lax.cond would copy the buffer.
    if is_subsampled:
        return lax.fori_loop(np.int32(0), (row >= 0).astype(np.int32), write_row, buffer)
    return write_row(0, buffer)


def select_row(table: Array, index: Array, axis: int) -> Array:
    return lax.dynamic_index_in_dim(table, index, axis, keepdims=False, allow_negative_indices=False)


def advance_counters(counters: tuple[Array, Array]) -> tuple[Array, Array, Array]:
    """Return the next `index`, `remaining_count` and `is_running`."""
    (index, remaining_count), one = counters, np.int32(1)
    return lax.add(index, one), lax.sub(remaining_count, one), lax.gt(remaining_count, one)


class LoopBuilder:
    """Traces the time steps of `program` on `inputs`."""

    def __init__(self, program: Program, is_cpu: bool, is_batched: bool, inputs: LoopInput) -> None:
        self.program, self.is_cpu, self.is_batched, self.inputs = program, is_cpu, is_batched, inputs
        self.can_fuse = is_cpu and not is_batched

    def create_unit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return compile_as_unit(function) if self.can_fuse else function

    def prepare_host_call(
        self,
        kernels: Sequence[KernelInstruction],
        call: HostInstruction,
        used_later: set[int],
        arrays: dict[int, Array],
    ) -> tuple[dict[int, Array], Array]:
        """Return the results that are in `used_later`, and the argument of `call`."""
        results = run_kernels(kernels, arrays, self.can_fuse)
        kept_results = {index: results[index] for index in results if index in used_later}
        return kept_results, evaluate_read(call.argument, arrays | results)

    def finish_step(
        self, kernels: Sequence[KernelInstruction], arrays: dict[int, Array]
    ) -> tuple[list[Array], list[Array], Array]:
        """Return the next state, the probe values and the stop flags."""
        arrays = arrays | run_kernels(kernels, arrays, self.can_fuse)
        return (
            [evaluate_read(read, arrays) for read in self.program.next_state],
            [evaluate_read(probe.value, arrays) for probe in self.program.probes],
            evaluate_read(self.program.stop_flags, arrays),
        )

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
        """The dependence on `remaining_count` keeps the calls in the loop and in order."""
        flags, operands = [carry.remaining_count, carry.is_valid], [self.inputs.token, argument]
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
        return carry._replace(remaining_count=outputs[0], is_valid=outputs[1]), outputs[2]

    def commit_step(self, kernels: Sequence[KernelInstruction], results: dict[int, Array], carry: Carry) -> Carry:
        """Run `kernels`, and store the next state and the probe samples."""
        program, sample_rows = self.program, iter(self.inputs.sample_rows)
        state, values, stop_flags = self.map_members(partial(self.finish_step, kernels), carry, results)
        buffers = []
        for buffer, value, probe in zip(carry.probe_buffers, values, program.probes, strict=True):
            row = select_row(next(sample_rows), carry.index, 0) if probe.is_subsampled else carry.index
            buffers.append(write_sample(buffer, value, row, probe.is_subsampled))
        count = carry.remaining_count
        if program.stop_flags.spans and not self.is_batched:
            count = jnp.where(stop_flags.any(), np.int32(STOPPED), count)
        advance = partial(call_fused, advance_counters) if self.can_fuse else advance_counters
        index, count, is_running = advance((carry.index, count))
        return Carry(state, buffers, index, count, carry.is_valid, is_running)

    def run_step(self, carry: Carry) -> Carry:
        """Run one time step: the kernels before each host call, that call, and then the remainder."""
        kernels: list[KernelInstruction] = []
        results: dict[int, Array] = {}
        for position, instruction in enumerate(self.program.instructions):
            if isinstance(instruction, KernelInstruction):
                kernels.append(instruction)
                continue
            used_later = self.program.find_sources(position + 1)
            prepare = partial(self.map_members, partial(self.prepare_host_call, kernels, instruction, used_later))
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
        committed = self.create_unit(partial(lax.while_loop, lambda carry: carry.is_valid, commit_once))(
            carry._replace(is_running=np.False_)
        )
        return committed._replace(is_valid=carry.is_valid)


def run_loop(program: Program, is_cpu: bool, is_batched: bool, inputs: LoopInput) -> list[Array]:
    """Return the state, the probe buffers, the last `index` and, if a kernel can stop it, `remaining_count`."""

    def run_steps(inputs: LoopInput) -> list[Array]:
        carry = lax.while_loop(
            lambda carry: carry.is_running,
            LoopBuilder(program, is_cpu, is_batched, inputs).run_step,
            Carry(list(inputs.state), list(inputs.probe_buffers), inputs.start, inputs.step_count, np.True_, np.True_),
        )
        status = [carry.index, carry.remaining_count] if program.stop_flags.spans else [carry.index]
        return [*carry.state, *carry.probe_buffers, *status]

    is_unit = is_cpu and not is_batched and not program.has_host_calls
    return (compile_as_unit(run_steps) if is_unit else run_steps)(inputs)
