"""Selection of JAX devices. A run on the CPU does not start CUDA, unless the user's configuration does."""

import os
import threading
from contextlib import AbstractContextManager
from typing import Any

import jax

from nengo_rl.backends.internals import jax_api

_lock = threading.Lock()
_is_forked = False


def record_fork() -> None:
    global _is_forked
    _is_forked = jax_api.is_initialized()


def check_not_forked() -> None:
    """Raise in a child that was forked after JAX had started, where JAX's threads do not exist."""
    if _is_forked:
        raise RuntimeError(
            "This process was forked after JAX had started, so a simulation would deadlock; "
            "start processes with multiprocessing.get_context('spawn')"
        )


def get_device(name: str) -> Any:
    """Return the first JAX device of the platform `name`, "cpu" or "gpu", and start that platform."""
    if name not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', got {name!r}")
    check_not_forked()
    platforms = jax.config.jax_platforms
    try:
        with _lock:
            if not platforms and name == "cpu" and not jax_api.is_initialized():
                jax_api.initialize_cpu_backend()
            if not platforms and name == "gpu" and jax_api.is_initialized() and jax_api.has_nvidia_gpu():
                jax_api.add_cuda_backend()
        return jax.devices(name)[0]
    except RuntimeError as error:
        cause = f"JAX_PLATFORMS is {platforms!r}" if platforms else "it needs a GPU and the extra 'gpu'"
        raise ValueError(f"device={name!r} is not available; {cause}") from error


def use_cpu() -> AbstractContextManager:
    """Return a context in which JAX computes on the CPU. Enter it for any JAX call outside a simulator."""
    return jax.default_device(get_device("cpu"))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=record_fork)
if not jax_api.has_nvidia_gpu():
    # Without a driver, the CUDA plugin's version check crashes when any code starts all of JAX's backends.
    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
