"""An environment that runs inside the compiled loop, with no host call."""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from nengo_rl.backends.devices import use_cpu
from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.envs.driver import FEEDBACK_SIZE, EnvironmentDriver
from nengo_rl.envs.functional import FunctionalEnvironment, create_functional

# Indices of the episode vector.
HAS_ENDED, EPISODE_RETURN, EPISODE_LENGTH, LAST_RETURN = range(4)
EPISODE_SIZE = 4


class ActionFormat(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    is_continuous: bool


@cache
def get_state_types(functional: FunctionalEnvironment, parameter_count: int) -> tuple[list[Any], Any]:
    """Return the shapes and dtypes of the leaves of the environment's state, and its structure."""
    with use_cpu():
        types = jax.eval_shape(lambda: functional.reset(jax.random.key(0), jnp.zeros(parameter_count)))
    return jax.tree.flatten(types)


def convert_action(x: Array, low: Array, high: Array, action_format: ActionFormat) -> Array:
    action = jnp.clip(low + (x + 1) / 2 * (high - low), low, high) if action_format.is_continuous else low + x
    action = action if action_format.dtype.kind == "f" else jnp.round(action).astype(jnp.int32)
    return action.reshape(action_format.shape)


def advance_environment(
    x: Array,
    key: Array,
    parameters: Array,
    low: Array,
    high: Array,
    max_episode_steps: Array,
    is_episodic: Array,
    episode: Array,
    is_running: Array,
    stop_flag: Array,
    origin: Array,
    functional: FunctionalEnvironment,
    action_format: ActionFormat,
    **leaves: Array,
) -> Arrays:
    """Step or reset, as `EnvironmentDriver.apply_action` does. Output [*observation, *feedback, *episode]."""
    leaf_types, structure = get_state_types(functional, parameters.size)
    names = [f"leaf_{index}" for index in range(len(leaf_types))]

    def convert_leaves(values: Any) -> list[Array]:
        return [
            jnp.asarray(value, type_.dtype).reshape(type_.shape)
            for value, type_ in zip(values, leaf_types, strict=True)
        ]

    def step_episode() -> tuple[list[Array], Array]:
        state = structure.unflatten(convert_leaves(leaves[name] for name in names))
        state, reward, is_terminal = functional.step(
            state, convert_action(x, low, high, action_format), key, parameters
        )
        return convert_leaves(jax.tree.leaves(state)), jnp.hstack([reward, is_terminal, 1]).astype(float)

    def reset_episode() -> tuple[list[Array], Array]:
        return convert_leaves(jax.tree.leaves(functional.reset(key, parameters))), jnp.zeros(3)

    values, feedback = jax.lax.cond(is_running > 0, step_episode, reset_episode)
    reward, is_terminal, is_transition = feedback
    episode_return = is_transition * (episode[EPISODE_RETURN] + reward)
    length = is_transition * (episode[EPISODE_LENGTH] + 1)
    has_ended = (is_terminal > 0) | (length >= max_episode_steps)
    episode = jnp.stack([has_ended, episode_return, length, jnp.where(has_ended, episode_return, episode[LAST_RETURN])])
    observation = functional.observe(structure.unflatten(values), key)
    return dict(zip(names, values, strict=True)) | {
        "output": jnp.concatenate([jnp.ravel(observation) - origin, feedback, episode]),
        "origin": origin,
        "episode": episode,
        "is_running": ~has_ended,
        "stop_flag": has_ended & (is_episodic > 0),
    }


def create_compiled_process(driver: EnvironmentDriver, step_duration: float, is_episodic: bool) -> KernelProcess:
    """Return the process that replaces `driver`. With `is_episodic`, the loop ends with each episode."""
    with use_cpu():
        functional, parameters = create_functional(driver.env)
    space = driver.env.action_space
    if not isinstance(driver.env.observation_space, spaces.Box) or not isinstance(space, spaces.Box | spaces.Discrete):
        raise ValueError("A compiled environment needs Box observations, and Box or Discrete actions")
    is_continuous = isinstance(space, spaces.Box)
    low, high = (space.low, space.high) if isinstance(space, spaces.Box) else (space.start, space.start + space.n - 1)
    leaf_types, _ = get_state_types(functional, parameters.size)
    return KernelProcess(
        advance_environment,
        driver.actions.size,
        driver.observations.size + FEEDBACK_SIZE + EPISODE_SIZE,
        constants={
            "parameters": parameters,
            "low": np.ravel(low).astype(float),
            "high": np.ravel(high).astype(float),
            "max_episode_steps": float(getattr(driver.env.spec, "max_episode_steps", None) or np.inf),
            "is_episodic": int(is_episodic),
        },
        state={"episode": np.zeros(EPISODE_SIZE), "is_running": 0, "stop_flag": 0}
        | {"origin": np.zeros(driver.observations.size)}
        | {f"leaf_{index}": np.zeros(type_.shape, type_.dtype) for index, type_ in enumerate(leaf_types)},
        options={
            "functional": functional,
            "action_format": ActionFormat(space.shape or (), space.dtype, is_continuous),
        },
        seed=driver.seed,
        step_duration=step_duration,
        phase=0.0,
    )
