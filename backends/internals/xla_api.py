"""XLA's undocumented compiler options and attributes."""

from collections.abc import Callable
from typing import Any

from nengo_rl.backends.internals.jax_api import call_with_metadata

# A time step takes microseconds, less than a transfer of work between threads. Plain reductions
# vectorize better than tree reductions. A hoisted loop invariant is one more routine to compile, and
# LLVM's level 1 vectorizes as well as level 3. The default schedule makes large kernels concurrent,
# which splits a unit, and so does a call of the library YNNPACK.
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter,while-loop-invariant-code-motion",
}


def get_cpu_options(lowered: Any, dtype: str) -> dict[str, Any]:
    """Return the options for a lowered function that computes in `dtype`.

    The preset omits the tiled emitter, whose setup is slow. Matrix products and float32 run faster with it.
    """
    is_tiled = dtype == "float32" or "stablehlo.dot_general" in lowered.as_text()
    return CPU_OPTIONS if is_tiled else CPU_OPTIONS | {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}


def compile_as_unit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have XLA's CPU backend emit `function` as one native routine instead of one per operation.

    Scheduling single operations costs more than most of them do, and it moves the loop to a
    worker thread. XLA ignores the request if it cannot honor it.
    """
    return call_with_metadata(function, xla_cpu_small_call="true", inlineable="false")
