"""The layers of a wrapped environment: their rewards, and the state that checkpoints store."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from numpy.typing import NDArray

# The attributes of Gymnasium's wrappers that last from one episode to the next.
WRAPPER_STATE: dict[type, tuple[str, ...]] = {
    wrappers.NormalizeObservation: ("obs_rms.mean", "obs_rms.var", "obs_rms.count", "update_running_mean"),
    wrappers.NormalizeReward: (
        "return_rms.mean",
        "return_rms.var",
        "return_rms.count",
        "discounted_reward",
        "update_running_mean",
    ),
    wrappers.RecordEpisodeStatistics: ("episode_count",),
    wrappers.RecordVideo: ("episode_id", "step_id"),
}
REWARD_PRESERVING_TYPES = (
    gym.Wrapper,
    gym.ActionWrapper,
    gym.ObservationWrapper,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.TimeLimit,
)


def get_layers(env: gym.Env) -> list[Any]:
    """Return the unwrapped environment, and then each wrapper, innermost first."""
    return [*get_layers(env.env), env] if isinstance(env, gym.Wrapper) else [env]


def can_change_reward(env: gym.Env) -> bool:
    functions = [wrapper_type.step for wrapper_type in REWARD_PRESERVING_TYPES]
    return any(getattr(layer.step, "__func__", None) not in functions for layer in get_layers(env)[1:])


def step_with_task_reward(env: gym.Env, action: Any) -> tuple[Any, Any]:
    """Return the result of `env.step(action)`, and the sum of the rewards that the unwrapped environment gave."""
    base, total = env.unwrapped, 0.0
    attributes, step_base = vars(base), base.step
    previous = {"step": attributes["step"]} if "step" in attributes else {}

    def record_reward(*arguments: Any, **keywords: Any) -> Any:
        nonlocal total
        result: Any = step_base(*arguments, **keywords)
        total += result[1] if isinstance(result[1], float) else np.sum(result[1], dtype=float)
        return result

    # Shadowing the method leaves the user's chain of wrappers as it is.
    attributes["step"] = record_reward
    try:
        return env.step(action), total
    finally:
        del attributes["step"]
        attributes.update(previous)


def locate_attribute(owner: Any, path: str) -> tuple[Any, str]:
    parent, _, name = path.rpartition(".")
    return getattr(owner, parent) if parent else owner, name


def iterate_stateful_layers(env: gym.Env) -> Iterator[tuple[str, Any, tuple[str, ...]]]:
    """Yield the key prefix, the layer, and the attribute paths of a stock wrapper or () for a user's layer."""
    counts: Counter[str] = Counter()
    for layer in get_layers(env):
        stock_types = [wrapper_type for wrapper_type in WRAPPER_STATE if isinstance(layer, wrapper_type)]
        entries = [(wrapper_type.__name__, WRAPPER_STATE[wrapper_type]) for wrapper_type in stock_types]
        if hasattr(type(layer), "get_checkpoint_state"):
            entries.append((type(layer).__name__, ()))
        for name, paths in entries:
            counts[name] += 1
            yield f"{name}.{counts[name]}.", layer, paths


def create_state_reader(env: gym.Env) -> Callable[[], dict[str, NDArray]]:
    """Return a function that returns copies of the arrays that a checkpoint stores for `env`."""
    layers = list(iterate_stateful_layers(env))

    def read_state() -> dict[str, NDArray]:
        state = {}
        for prefix, layer, paths in layers:
            values = {path: getattr(*locate_attribute(layer, path)) for path in paths} or layer.get_checkpoint_state()
            for name, value in values.items():
                state[f"{prefix}{name}"] = array = np.array(value)
                if array.dtype.hasobject:
                    raise ValueError(
                        f"{type(layer).__name__}.get_checkpoint_state returned {name}={value!r}; "
                        "expected a number, a string or an array of those"
                    )
        return state

    return read_state


def write_state(env: gym.Env, state: Mapping[str, NDArray]) -> None:
    """Restore the layers of `env` that have entries in `state`. Scalars become Python's types again."""
    for prefix, layer, paths in iterate_stateful_layers(env):
        values = {
            key.removeprefix(prefix): array.copy() if array.ndim else array.item()
            for key, array in state.items()
            if key.startswith(prefix)
        }
        if values and not paths:
            layer.set_checkpoint_state(values)
        for path in values.keys() & paths:
            owner, name = locate_attribute(layer, path)
            is_array = isinstance(getattr(owner, name), np.ndarray | np.generic)
            setattr(owner, name, state[prefix + path].copy() if is_array else values[path])


def check_state(env: gym.Env, state: Mapping[str, NDArray]) -> None:
    """Raise a ValueError if `state` has observation statistics that `env` has no wrapper for."""
    prefixes = tuple(prefix for prefix, _, _ in iterate_stateful_layers(env))
    if any(key.startswith("NormalizeObservation.") and not key.startswith(prefixes) for key in state):
        raise ValueError("The agent was trained with the wrapper NormalizeObservation; apply it to the environment")


def freeze_statistics(env: gym.Env) -> None:
    """Stop the running statistics of NormalizeObservation, unless they have no sample yet."""
    for layer in get_layers(env):
        if isinstance(layer, wrappers.NormalizeObservation) and layer.obs_rms.count >= 1:
            layer.update_running_mean = False
