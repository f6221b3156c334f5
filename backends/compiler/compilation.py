"""Compilation of loops, cached in memory and on disk."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from nengo_rl.backends.compiler.cache import use_persistent_cache
from nengo_rl.backends.compiler.loop import LoopInput, LoopOutput, create_loop
from nengo_rl.backends.compiler.program import Program

# A time step takes microseconds, less than a transfer of work between threads. Plain
# reductions vectorize better than tree reductions.
CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}


@lru_cache(maxsize=32)
def _create_jitted_loop(program: Program, device: Any, batch_shape: tuple[int, ...]) -> Any:
    is_cpu = device.platform == "cpu"
    return jax.jit(
        create_loop(program, is_cpu and not batch_shape),
        in_shardings=jax.sharding.make_single_device_sharding(device),
        compiler_options=CPU_OPTIONS if is_cpu else None,
    )


def compile_loop(program: Program, device: Any, inputs: LoopInput) -> Callable[[LoopInput], LoopOutput]:
    """Return the loop of `program`, compiled for arguments with the shapes and dtypes of `inputs`.

    It is a jitted function, because JAX dispatches an ahead-of-time executable that has host
    callbacks in Python, which takes about a millisecond per call.
    """
    loop = _create_jitted_loop(program, device, inputs.token.shape)
    with use_persistent_cache():
        loop(inputs._replace(step_limit=np.int32(0)))
    return loop
