"""Compilation of loops, cached in memory and on disk."""

from functools import lru_cache
from typing import Any

import jax

from nengo_rl.backends.compiler.cache import use_persistent_cache
from nengo_rl.backends.compiler.loop import LoopInput, run_loop
from nengo_rl.backends.compiler.program import Program
from nengo_rl.backends.internals.jax_api import Executable, use_precision
from nengo_rl.backends.internals.xla_api import get_cpu_options


def get_types(inputs: LoopInput) -> LoopInput:
    """Return the shapes and dtypes of `inputs`, which are hashable."""
    types = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), inputs)
    return LoopInput(*(tuple(field) if isinstance(field, list) else field for field in types))


def trace_loop(program: Program, platform: str, is_batched: bool, types: LoopInput) -> Any:
    """Return the traced loop. It updates the state and the probe buffers in place."""

    def run_chunk(state: Any, probe_buffers: Any, *other_inputs: Any) -> Any:
        return run_loop(program, platform == "cpu", is_batched, LoopInput(state, probe_buffers, *other_inputs))

    # GPUs default to fewer mantissa bits; on a CPU the setting selects a slow code path.
    with jax.default_matmul_precision(None if platform == "cpu" and not is_batched else "highest"):
        return jax.jit(run_chunk, donate_argnums=(0, 1), keep_unused=True).trace(*types)


@lru_cache(maxsize=32)
def compile_loop(program: Program, device: Any, is_batched: bool, types: LoopInput) -> Executable:
    """Return the loop of `program` for inputs of `types`."""
    with use_precision(program.dtype), jax.default_device(device):
        lowered = trace_loop(program, device.platform, is_batched, types).lower()
    with use_persistent_cache():
        return Executable(lowered, device, get_cpu_options(lowered, program.dtype) if device.platform == "cpu" else {})
