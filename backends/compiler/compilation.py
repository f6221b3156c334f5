"""Compilation of loops, cached in memory and on disk."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax

from nengo_rl.backends.compiler.cache import use_persistent_cache
from nengo_rl.backends.compiler.loop import LoopInput, LoopOutput, create_loop
from nengo_rl.backends.compiler.program import Program

# A time step takes microseconds, less than a transfer of work between threads. Plain
# reductions vectorize better than tree reductions.
CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}


def get_device(name: str) -> Any:
    """Return the first JAX device of the platform `name`: "cpu" or "gpu"."""
    if name not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', got {name!r}")
    try:
        return jax.devices(name)[0]
    except RuntimeError as error:
        raise ValueError(f"device={name!r} is not available; it needs a GPU and the extra 'gpu'") from error


@lru_cache(maxsize=32)
def _compile_loop(program: Program, device: Any, structure: Any, types: tuple[Any, ...]) -> Any:
    sharding = jax.sharding.make_single_device_sharding(device)
    inputs = structure.unflatten([jax.ShapeDtypeStruct(*type_, sharding=sharding) for type_ in types])
    is_single_cpu = device.platform == "cpu" and not inputs.token.shape
    lowered = jax.jit(create_loop(program, is_single_cpu)).lower(inputs)
    with use_persistent_cache():
        return lowered.compile(CPU_OPTIONS if device.platform == "cpu" else None)


def compile_loop(program: Program, device: Any, inputs: LoopInput) -> Callable[[LoopInput], LoopOutput]:
    """Return the executable of `program` for arguments with the shapes and dtypes of `inputs`."""
    leaves, structure = jax.tree.flatten(inputs)
    return _compile_loop(program, device, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
