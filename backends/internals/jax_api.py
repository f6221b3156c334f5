"""JAX's private and experimental APIs."""

import jax
from jax._src import hardware_utils, xla_bridge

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
