"""Creation of environments from ids, instances and factories."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym

from nengo_rl.backends.extras import import_extra, require_python_3_14
from nengo_rl.envs.minigrid import wrap_minigrid

type EnvironmentSource = str | gym.Env | Callable[[], gym.Env]

ID_PREFIX_EXTRAS = {"MiniGrid": "minigrid", "popgym": "popgym"}  # Importing the extra's module registers the ids.


def make_registered(env_id: str, env_kwargs: Mapping[str, Any]) -> gym.Env:
    if extra := ID_PREFIX_EXTRAS.get(env_id.partition("-")[0]):
        import_extra(extra, extra)
    try:
        return gym.make(env_id, disable_env_checker=True, **env_kwargs)
    except (gym.error.Error, ModuleNotFoundError) as error:
        if isinstance(error, gym.error.DependencyNotInstalled) and str(error).startswith("Box2D"):
            require_python_3_14(f"The environment {env_id!r}", "Box2D")
        raise ValueError(f"Cannot create environment {env_id!r}: {' '.join(str(error).split())}") from error
    except TypeError as error:
        if not env_kwargs:
            raise
        raise ValueError(f"Cannot create environment {env_id!r} with env_kwargs {dict(env_kwargs)}: {error}") from error


def apply_wrapper(env: gym.Env, entry_point: str, kwargs: Mapping[str, Any]) -> gym.Env:
    try:
        wrapper = pkgutil.resolve_name(entry_point)
        # Checkpoints name their wrappers, so other callables must not be accepted.
        if not (isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper)):
            raise TypeError("it is not a subclass of gymnasium.Wrapper")
        return wrapper(env, **kwargs)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot apply wrapper {entry_point!r}: {error}") from error


def create_environment(
    source: EnvironmentSource,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[tuple[str, Mapping[str, Any]]] = (),
    *,
    needs_images: bool = False,
) -> gym.Env:
    """Return the environment for an id, an instance or a factory, without resetting it.

    Args:
        env_kwargs: Keyword arguments of `gymnasium.make`, for an id.
        wrappers: Pairs of "module:Class" and its keyword arguments, innermost first.
        needs_images: For an id, select the render mode "rgb_array" if there is one.
    """
    if isinstance(source, str):
        env = make_registered(source, env_kwargs or {})
        if needs_images and "rgb_array" in env.metadata.get("render_modes", ()):
            env.close()
            env = make_registered(source, {**(env_kwargs or {}), "render_mode": "rgb_array"})
    else:
        env = source() if callable(source) and not isinstance(source, gym.Env) else source
    if not isinstance(env, gym.Env):
        raise TypeError(f"Expected an environment id, a gymnasium.Env or a function that returns one, got {env!r}")
    for entry_point, kwargs in wrappers:
        env = apply_wrapper(env, entry_point, kwargs)
    return wrap_minigrid(env)
