"""The Morris water maze."""

import math
from collections.abc import Sequence
from typing import Any

from PIL.ImageDraw import ImageDraw

from nengo_rl.envs.tasks import arguments, base

HEADINGS = tuple((math.cos(index * math.pi / 4), math.sin(index * math.pi / 4)) for index in range(8))
START_RADIUS = 0.9  # Fraction of the pool's radius.


class WaterMazeEnv(base.Task):
    """Swim to a hidden platform in a circular pool. docs/tasks.md describes the arguments and `info`.

    The observation is [x, y] from the pool's center. Action k swims at 45 k degrees from the x axis.
    The platform gives a reward of 1 and ends the trial. Arguments are in meters, seconds and degrees.
    """

    def __init__(
        self,
        *,
        pool_diameter: float = 2.0,
        platform_diameter: float = 0.2,
        platform_position: Sequence[float] = (0.4, 0.4),
        has_platform: bool = True,
        start_angles: Sequence[float] = (0, 90, 180, 270),
        speed: float = 0.3,
        step_duration: float = 0.25,
        step_reward: float = 0.0,
        length_unit: str = "m",
        render_mode: str | None = None,
    ) -> None:
        self.pool_radius = arguments.parse_positive("pool_diameter", pool_diameter) / 2
        self.platform_radius = arguments.parse_positive("platform_diameter", platform_diameter) / 2
        self.platform_position = arguments.parse_numbers("platform_position", platform_position, 2)
        self.has_platform = arguments.parse_flag("has_platform", has_platform)
        self.step_reward = arguments.parse_number("step_reward", step_reward)
        self.unit_scale = arguments.parse_length_unit(length_unit)
        limit = self.pool_radius * self.unit_scale
        bounds = {f"{axis} ({length_unit})": (-limit, limit) for axis in "xy"}
        super().__init__(bounds, len(HEADINGS), step_duration, render_mode)
        self.step_length = arguments.parse_positive("speed", speed) * self.step_duration
        self.start_positions = [
            (START_RADIUS * self.pool_radius * math.cos(angle), START_RADIUS * self.pool_radius * math.sin(angle))
            for angle in map(math.radians, arguments.parse_numbers("start_angles", start_angles))
        ]
        self.check_geometry()

    def check_geometry(self) -> None:
        platform = f"platform_position = {self.platform_position} and platform_diameter = {2 * self.platform_radius:g}"
        if math.hypot(*self.platform_position) + self.platform_radius > self.pool_radius:
            raise ValueError(f"{platform} extend past the wall of pool_diameter = {2 * self.pool_radius:g} (meters)")
        if min(map(self.compute_platform_distance, self.start_positions)) <= 0:
            raise ValueError(f"{platform} cover a start point; change them or start_angles")
        if self.step_length > 2 * self.platform_radius:
            raise ValueError(
                f"speed * step_duration = {self.step_length:g} m exceeds platform_diameter = "
                f"{2 * self.platform_radius:g} m, so a step could pass over the platform"
            )

    def compute_platform_distance(self, position: Sequence[float]) -> float:
        """Return the meters to the platform's edge; at most 0 on the platform."""
        return math.dist(position, self.platform_position) - self.platform_radius

    def start_trial(self) -> None:
        self.position = self.start_positions[self.np_random.integers(len(self.start_positions))]
        self._shortest_steps = arguments.count_steps(self.compute_platform_distance(self.position), self.step_length)
        self._path_length, self._is_on_platform = 0.0, False
        self._latency_steps = self._quadrant_steps = self._crossing_count = 0

    def apply_action(self, action: int) -> tuple[float, bool]:
        previous, (heading_x, heading_y) = self.position, HEADINGS[action]
        x, y = previous[0] + self.step_length * heading_x, previous[1] + self.step_length * heading_y
        overshoot = math.hypot(x, y) / self.pool_radius
        self.position = position = (x / overshoot, y / overshoot) if overshoot > 1 else (x, y)
        self._path_length += math.dist(previous, position)
        # The target quadrant spans 45 degrees on each side of the platform's direction.
        platform_x, platform_y = self.platform_position
        self._quadrant_steps += x * platform_x + y * platform_y >= abs(x * platform_y - y * platform_x)
        self._latency_steps += not self._crossing_count
        is_on_platform = self.compute_platform_distance(position) <= 0
        self._crossing_count += is_on_platform and not self._is_on_platform
        self._is_on_platform = is_on_platform
        is_found = is_on_platform and self.has_platform
        return self.step_reward + is_found, is_found

    def get_observation(self) -> tuple[float, ...]:
        return self.position[0] * self.unit_scale, self.position[1] * self.unit_scale

    def get_info(self) -> dict[str, Any]:
        return {
            "shortest_steps": self._shortest_steps,
            "shortest_latency": self._shortest_steps * self.step_duration,
            "latency": self._latency_steps * self.step_duration,
            "path_length": self._path_length * self.unit_scale,
            "target_quadrant_fraction": self._quadrant_steps / (self.step_count or 1),
            "platform_crossings": self._crossing_count,
        }

    def draw_scene(self, canvas: ImageDraw) -> None:
        center, scale = base.IMAGE_SIZE / 2, 0.47 * base.IMAGE_SIZE / self.pool_radius
        platform, animal = (
            (center + scale * x, center - scale * y) for x, y in (self.platform_position, self.position)
        )
        canvas.circle((center, center), scale * self.pool_radius, base.FLOOR_COLOR, base.INACTIVE_COLOR, 2)
        platform_color = base.GOAL_COLOR if self.has_platform else None
        canvas.circle(platform, scale * self.platform_radius, platform_color, base.GOAL_COLOR)
        canvas.circle(animal, 5, base.ANIMAL_COLOR)
