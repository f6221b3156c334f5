"""What the tasks share: the step count, the spaces, the metadata and the rendering."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from nengo_rl.envs.tasks.arguments import parse_choice, parse_positive

IMAGE_SIZE = 256  # Pixels
BACKGROUND_COLOR, FLOOR_COLOR, ANIMAL_COLOR = "#ffffff", "#cfe3f2", "#222222"
GOAL_COLOR, CUE_COLOR, INACTIVE_COLOR = "#039f74", "#f5b400", "#b5b5b5"


class Task(gym.Env):
    """Base class of the tasks. A subclass implements the methods that raise NotImplementedError.

    Args:
        bounds: The lower and upper bound of each observation variable, by its label.
        action_count: Number of discrete actions.
        step_duration: Seconds per step.

    Attributes:
        step_count: Steps since `reset`.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        bounds: Mapping[str, tuple[float, float]],
        action_count: int,
        step_duration: float,
        render_mode: str | None,
    ) -> None:
        self.step_duration = parse_positive("step_duration", step_duration)
        self.render_mode = parse_choice("render_mode", render_mode, (None, "rgb_array"))
        self.metadata = self.metadata | {"render_fps": 1 / self.step_duration, "observation_labels": list(bounds)}
        low, high = np.array(list(bounds.values()), np.float32).T
        self.observation_space, self.action_space = gym.spaces.Box(low, high), gym.spaces.Discrete(action_count)
        self._actions, self.step_count = tuple(range(action_count)), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        if options:
            raise ValueError(f"reset has no options, got {options!r}; pass settings to gymnasium.make")
        super().reset(seed=seed)
        self.step_count = 0
        self.start_trial()
        return np.array(self.get_observation(), np.float32), self.get_info()

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        if action not in self._actions:
            raise ValueError(f"action must be an integer from 0 to {self._actions[-1]}, got {action!r}")
        self.step_count += 1
        reward, is_terminal = self.apply_action(int(action))
        return np.array(self.get_observation(), np.float32), reward, is_terminal, False, self.get_info()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), BACKGROUND_COLOR)
        self.draw_scene(ImageDraw.Draw(image))
        return np.array(image)

    def start_trial(self) -> None:
        raise NotImplementedError

    def apply_action(self, action: int) -> tuple[float, bool]:
        """Return the reward of step `step_count`, and whether it ends the trial."""
        raise NotImplementedError

    def get_observation(self) -> tuple[float, ...]:
        raise NotImplementedError

    def get_info(self) -> dict[str, Any]:
        raise NotImplementedError

    def draw_scene(self, canvas: ImageDraw.ImageDraw) -> None:
        """Draw on an image of IMAGE_SIZE by IMAGE_SIZE pixels."""
        raise NotImplementedError
