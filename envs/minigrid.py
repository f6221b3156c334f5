"""MiniGrid environments, observed through the agent's position and direction."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class MiniGridPose(gym.ObservationWrapper):
    """Replaces MiniGrid's image and mission text with {"position": (x, y), "direction": 0 to 3}."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._grid: Any = env.unwrapped
        corner = np.array([env.get_wrapper_attr("width"), env.get_wrapper_attr("height")]) - 1
        position_space = spaces.Box(0, corner, dtype=np.int64)
        self.observation_space = spaces.Dict(position=position_space, direction=spaces.Discrete(4))

    def observation(self, observation: Any) -> dict[str, Any]:
        return {"position": np.array(self._grid.agent_pos), "direction": int(self._grid.agent_dir)}


def wrap_minigrid(env: gym.Env) -> gym.Env:
    """Apply MiniGridPose to a MiniGrid environment that still has its mission text."""
    module, space = sys.modules.get("minigrid.minigrid_env"), env.observation_space
    is_minigrid = module is not None and isinstance(env.unwrapped, module.MiniGridEnv)
    return MiniGridPose(env) if is_minigrid and isinstance(space, spaces.Dict) and "mission" in space.spaces else env
