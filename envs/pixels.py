"""Wrappers that replace an environment's observation with its recent frames and actions."""

import os
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from nengo_rl.backends.extras import require_extra

FRAME_SIZE = 84
FRAME_COUNT = 5  # Five frames have four differences.


def is_image_space(space: gym.Space) -> bool:
    """Return whether `space` holds gray (height, width) or color (height, width, 3) images."""
    is_image_shape = space.shape is not None and (len(space.shape) == 2 or space.shape[2:] == (3,))
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and is_image_shape


class StateLabel(gym.Wrapper):
    """Copies the observation to `info["state"]`, where only the regressor's training reads it."""

    def reset(self, **kwargs: Any) -> Any:
        observation, info = super().reset(**kwargs)
        return observation, self._add_label(observation, info)

    def step(self, action: Any) -> Any:
        observation, *outcome, info = super().step(action)
        return observation, *outcome, self._add_label(observation, info)

    def _add_label(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        return info | {"state": spaces.flatten(self.observation_space, observation)}


class ActionHistory(gym.Wrapper):
    """Observes {"frames": the observation, "actions": the actions between those frames, flattened}."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        action_space = spaces.Box(-np.inf, np.inf, ((FRAME_COUNT - 1) * spaces.flatdim(env.action_space),))
        self.observation_space = spaces.Dict(frames=env.observation_space, actions=action_space)
        self._actions = np.zeros(action_space.shape, np.float32)

    def reset(self, **kwargs: Any) -> Any:
        frames, info = super().reset(**kwargs)
        self._actions = np.zeros_like(self._actions)
        return {"frames": frames, "actions": self._actions}, info

    def step(self, action: Any) -> Any:
        frames, *outcome = super().step(action)
        vector = np.asarray(spaces.flatten(self.action_space, action), np.float32)
        self._actions = np.concatenate([self._actions[len(vector) :], vector])
        return {"frames": frames, "actions": self._actions}, *outcome


def observe_frames(env: gym.Env) -> gym.Env:
    """Return `env`, observed as its last five gray 84 x 84 frames and the actions between them.

    An environment whose observations are not images is rendered, in the mode "rgb_array".
    """
    require_extra("cv2", "pixels")
    if not is_image_space(env.observation_space):
        if env.render_mode != "rgb_array":
            raise ValueError(
                "observation='pixels' needs image observations, or an environment with render_mode='rgb_array'; "
                f"got the render modes {env.metadata.get('render_modes', [])} and render_mode={env.render_mode!r}"
            )
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Rendering needs no display.
        env = wrappers.AddRenderObservation(StateLabel(env))
    # Area resizing and conversion to gray commute, and this order is faster.
    env = wrappers.ResizeObservation(env, (FRAME_SIZE, FRAME_SIZE))
    if len(env.observation_space.shape or ()) == 3:
        env = wrappers.GrayscaleObservation(env)
    return ActionHistory(wrappers.FrameStackObservation(env, FRAME_COUNT))
