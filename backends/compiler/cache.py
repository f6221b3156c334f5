"""The persistent compilation cache."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import jax
import platformdirs

from nengo_rl.backends.internals.jax_api import reset_persistent_cache

MAX_CACHE_BYTES = 256 * 2**20
MIN_COMPILE_SECONDS = 0.1
_lock = threading.Lock()


@contextmanager
def use_persistent_cache() -> Iterator[None]:
    """Enable JAX's cache for the block, and then restore JAX's configuration.

    The directory is NENGO_RL_CACHE_DIR, where an empty value disables the cache, or else the
    user's cache directory. A cache that the user has configured in JAX takes precedence.
    """
    directory = os.environ.get("NENGO_RL_CACHE_DIR", platformdirs.user_cache_dir("nengo-rl"))
    settings = {
        "jax_compilation_cache_dir": directory,
        "jax_compilation_cache_max_size": MAX_CACHE_BYTES,
        "jax_persistent_cache_min_compile_time_secs": MIN_COMPILE_SECONDS,
    }
    with _lock:
        previous = {name: getattr(jax.config, name) for name in settings}
        if not directory or previous["jax_compilation_cache_dir"]:
            yield
            return
        try:
            for name, value in settings.items():
                jax.config.update(name, value)
            yield
        finally:
            for name, value in previous.items():
                jax.config.update(name, value)
            reset_persistent_cache()
