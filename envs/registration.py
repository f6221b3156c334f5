"""Whether an id and keyword arguments rebuild an environment faithfully."""

import dis
import inspect
import pickle
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from nengo_rl.envs.factory import create_environment
from nengo_rl.envs.layers import get_layers

CHECKING_WRAPPERS = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)  # They do not affect the task.
# They are set on first use, and do not affect the task.
IGNORED_ATTRIBUTES = frozenset(
    {"env", "spec", "render_mode", "_cached_spec", "_saved_kwargs", "_np_random", "_np_random_seed"}
)
STORED_ATTRIBUTES = frozenset({"_update_running_mean"})  # A checkpoint restores them.


@cache
def find_variable_attributes(cls: Any) -> frozenset[str]:
    """Return the attributes that `reset`, `step`, `render` and the methods that they use assign."""
    names, assigned = ["reset", "step", "render", "close"], set()
    for name in names:
        for function in (inspect.unwrap(vars(base)[name]) for base in cls.__mro__ if name in vars(base)):
            if inspect.isfunction(function):
                assigned |= {x.argval for x in dis.get_instructions(function) if x.opname == "STORE_ATTR"}
                names += [other for other in function.__code__.co_names if other not in names]
    return frozenset(assigned)


def describe_value(value: Any, is_scalar_only: bool) -> Any:
    if isinstance(value, bool | int | float | str | np.generic | gym.Space):
        return repr(value)
    if inspect.isfunction(value):
        return value.__code__
    try:
        return None if is_scalar_only else pickle.dumps(value)
    except Exception:  # A handle, whose own code decides what pickling it raises.
        return type(value)


def read_parameters(env: gym.Env, *, is_scalar_only: bool = False) -> list[Any]:
    """Return a comparable description of the layers, and of their attributes that episodes do not assign.

    Args:
        is_scalar_only: Omit arrays and other objects, which episodes can change in place.
    """
    layers = [layer for layer in get_layers(env) if type(layer) not in CHECKING_WRAPPERS]
    parameters = []
    for layer in layers:
        names = vars(layer).keys() - IGNORED_ATTRIBUTES - STORED_ATTRIBUTES - find_variable_attributes(layer.__class__)
        values = {name: describe_value(vars(layer)[name], is_scalar_only) for name in names}
        parameters.append((type(layer), {name: value for name, value in values.items() if value is not None}))
    return parameters


def find_registration(env: gym.Env) -> tuple[str, dict[str, Any]] | None:
    """Return the id and the keyword arguments that recreate `env`; None if it is wrapped or modified."""
    spec = env.spec
    if spec is None or spec.id not in gym.registry:
        return None
    registered = gym.registry[spec.id]
    if len(spec.additional_wrappers) > len(registered.additional_wrappers):
        return None
    env_kwargs = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    if spec.max_episode_steps != registered.max_episode_steps:
        env_kwargs["max_episode_steps"] = spec.max_episode_steps or -1
    with create_environment(spec.id, env_kwargs) as rebuilt:
        is_faithful = read_parameters(rebuilt) == read_parameters(env)
    return (spec.id, env_kwargs) if is_faithful else None
