"""JAX's private and experimental APIs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax._src import compiler, config, hardware_utils, xla_bridge
from jax.experimental.compilation_cache import compilation_cache
from jax.experimental.xla_metadata import xla_metadata_call
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import mhlo
from numpy.typing import NDArray

call_with_metadata = xla_metadata_call
reset_persistent_cache = compilation_cache.reset_cache
has_nvidia_gpu = hardware_utils.has_visible_nvidia_gpu


def is_initialized() -> bool:
    """Return whether JAX has started a backend. It takes no lock, so a forked child can call it."""
    return bool(xla_bridge._backends)


def initialize_cpu_backend() -> None:
    """Start JAX on the CPU alone. By default, JAX loads every plugin and starts every backend."""
    platforms, xla_bridge._plugins_registered = jax.config.jax_platforms, True
    jax.config.update("jax_platforms", "cpu")
    try:
        jax.devices()
    finally:
        jax.config.update("jax_platforms", platforms)


def add_cuda_backend() -> None:
    """Load the plugins that `initialize_cpu_backend` skipped, and start CUDA if it is not running."""
    if "cuda" not in xla_bridge._backends:
        if "cuda" not in xla_bridge._backend_factories:
            xla_bridge._plugins_registered = False
            xla_bridge._discover_and_register_pjrt_plugins()
        xla_bridge._backends["cuda"] = xla_bridge._init_backend("cuda")


def convert_to_tensorflow(function: Callable[..., Any]) -> Callable[..., Any]:
    from jax.experimental import jax2tf  # It imports TensorFlow.

    return jax2tf.convert(function, with_gradient=False, native_serialization_platforms=("cpu", "cuda"))


@contextmanager
def use_precision(dtype: str) -> Iterator[None]:
    """Make `dtype` the default of new arrays, and let 64-bit arguments keep their dtype."""
    with jax.enable_x64(dtype == "float64"), config.explicit_x64_dtypes("allow"):
        yield


@lru_cache(maxsize=1024)
def describe_array(shape: tuple[int, ...], dtype: np.dtype, device: Any) -> tuple[Any, Any]:
    return jax.core.ShapedArray(shape, dtype), jax.sharding.make_single_device_sharding(device)


def put_array(array: NDArray, device: Any) -> jax.Array:
    """Copy `array` to `device`. Unlike `jax.device_put`, it keeps 64-bit dtypes under any configuration."""
    return xla_client.batched_device_put(
        *describe_array(array.shape, array.dtype, device),
        [array],
        [device],
        force_copy=True,
        host_buffer_semantics=xla_client.HostBufferSemantics.IMMUTABLE_ONLY_DURING_CALL,
        enable_x64=True,
    )


class Executable:
    """A lowered function, compiled for `device` with XLA's `options`, and called with a flat list of arrays.

    A call depends on no JAX configuration, and on a CPU it starts on the calling thread.
    """

    def __init__(self, lowered: Any, device: Any, options: Mapping[str, Any]) -> None:
        lowering, client = lowered._lowering, device.client
        compile_options = compiler.get_compile_options(1, 1, np.array([[device]]), dict(options), backend=client)
        # The CPU client hands an executable to a worker thread, unless it has a callback.
        unused_callbacks = [print] if device.platform == "cpu" else []
        callbacks = list(lowering.compile_args["host_callbacks"]) or unused_callbacks
        self.loaded = compiler.compile_or_get_cached(
            client, lowered.compiler_ir(), compile_options, callbacks, xla_client.DeviceList((device,))
        )
        # JAX passes the arrays that the function closes over as leading arguments.
        self._constants = [put_array(np.asarray(array), device) for array in lowering.const_args]
        self._result_handlers = [
            xla_client.array_result_handler(*describe_array(aval.shape, aval.dtype, device), committed=True)
            for aval in lowering.compile_args["global_out_avals"]
        ]

    def __call__(self, arguments: list[jax.Array]) -> list[jax.Array]:
        return self.loaded.execute_sharded(self._constants + arguments).consume_with_handlers(self._result_handlers)


_callback_primitive = Primitive("nengo_rl_callback")
_callback_primitive.multiple_results = True


@_callback_primitive.def_abstract_eval
def get_callback_types(*operands: Any, callback: Any, result_type: Any, updated_count: int) -> list[Any]:
    return [*operands[:updated_count], result_type]


def lower_callback(context: Any, *operands: Any, callback: Any, result_type: Any, updated_count: int) -> Any:
    context.module_context.add_host_callback(callback)
    aliases = {index: index for index in range(updated_count)}
    rule = jax.ffi.ffi_lowering("xla_buffer_python_cpu_callback", operand_output_aliases=aliases)
    return rule(context, *operands, index=np.uint64(len(context.module_context.host_callbacks) - 1))


mlir.register_lowering(_callback_primitive, lower_callback, platform="cpu")


def call_with_buffers(
    callback: Callable[..., None], updated: Sequence[Any], operands: Sequence[jax.Array], result_type: Any
) -> list[jax.Array]:
    """Call `callback(context, *updated, *operands, *updated, result)` on XLA's own CPU buffers.

    Returns `[*updated, result]`. It is JAX's `buffer_callback` without the cost of pytrees.
    """
    result_type = jax.core.ShapedArray(result_type.shape, result_type.dtype)
    return _callback_primitive.bind(
        *updated, *operands, callback=callback, result_type=result_type, updated_count=len(updated)
    )


_fusion_primitive = Primitive("nengo_rl_fusion")
_fusion_primitive.multiple_results = True
_fusion_primitive.def_abstract_eval(lambda *operands, jaxpr: jaxpr.out_avals)


def lower_fusion(context: Any, *operands: Any, jaxpr: Any) -> Any:
    result_types = [mlir.aval_to_ir_type(context.module_context, aval) for aval in context.avals_out]
    fusion = mhlo.FusionOp(result_types, operands, fusion_kind=mhlo.FusionKindAttr.get("kLoop"))
    block = fusion.fused_computation.blocks.append(*(operand.type for operand in operands))
    with ir.InsertionPoint(block):
        results, _ = mlir.jaxpr_subcomp(
            context.module_context,
            jaxpr,
            context.name_stack,
            context.tokens_in,
            [],
            *block.arguments,
            dim_var_values=(),
            const_lowering={},
            outer_traceback=None,
        )
        mhlo.ReturnOp(results)
    return fusion.results


mlir.register_lowering(_fusion_primitive, lower_fusion, platform="cpu")


def call_fused(function: Callable[[Any], Any], arguments: Any) -> Any:
    """Return `function(arguments)`, which XLA's CPU backend computes in one loop. The results must have one shape."""

    def compute_results(arguments: Any) -> Any:
        # XLA aborts if the root is a tuple, whose elements get no layout. This reduction is the identity.
        results = jax.tree.map(lambda result: jax.lax.broadcast(result, (1,)), function(arguments))
        initial_values = jax.tree.map(lambda result: np.zeros((), result.dtype), results)
        return jax.lax.reduce(results, initial_values, lambda _, values: values, (0,))

    with jax.disable_jit():  # XLA does not inline a call within a fusion.
        jaxpr, result_types = jax.make_jaxpr(compute_results, return_shape=True)(arguments)
    results = _fusion_primitive.bind(*jax.tree.leaves(arguments), jaxpr=jaxpr)
    # XLA must make the reduction the root before it finds an unused result. Each barrier delays that by one pass.
    results = jax.lax.optimization_barrier(jax.lax.optimization_barrier(results))
    return jax.tree.unflatten(jax.tree.structure(result_types), results)
