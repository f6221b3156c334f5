"""A linear track that is run in one direction."""

from typing import Any

from PIL.ImageDraw import ImageDraw

from nengo_rl.envs.tasks import arguments, base


class LinearTrackEnv(base.Task):
    """Run from one end of a track to the other. docs/tasks.md describes the arguments and `info`.

    The observation is [position]. Action 0 waits and action 1 runs. The far end gives a reward of 1
    and ends the trial. Arguments are in meters and seconds.
    """

    def __init__(
        self,
        *,
        length: float = 2.0,
        direction: int = 1,
        speed: float = 0.4,
        step_duration: float = 0.125,
        step_reward: float = 0.0,
        length_unit: str = "m",
        render_mode: str | None = None,
    ) -> None:
        self.length = arguments.parse_positive("length", length)
        self.direction = arguments.parse_choice("direction", direction, (1, -1))
        self.step_reward = arguments.parse_number("step_reward", step_reward)
        self.unit_scale = arguments.parse_length_unit(length_unit)
        super().__init__(
            {f"position ({length_unit})": (0, self.length * self.unit_scale)}, 2, step_duration, render_mode
        )
        self.step_length = arguments.parse_positive("speed", speed) * self.step_duration
        self._shortest_steps = arguments.count_steps(self.length, self.step_length)

    def start_trial(self) -> None:
        self._run_steps, self._path_length = 0, 0.0

    def apply_action(self, action: int) -> tuple[float, bool]:
        self._run_steps += action
        is_at_end = self._run_steps >= self._shortest_steps
        self._path_length = self.length if is_at_end else self._run_steps * self.step_length
        return self.step_reward + is_at_end, is_at_end

    @property
    def position(self) -> float:
        return self._path_length if self.direction > 0 else self.length - self._path_length

    def get_observation(self) -> tuple[float, ...]:
        return (self.position * self.unit_scale,)

    def get_info(self) -> dict[str, Any]:
        return {
            "shortest_steps": self._shortest_steps,
            "shortest_latency": self._shortest_steps * self.step_duration,
            "latency": self.step_count * self.step_duration,
            "path_length": self._path_length * self.unit_scale,
        }

    def draw_scene(self, canvas: ImageDraw) -> None:
        left, right, y = 16, base.IMAGE_SIZE - 16, base.IMAGE_SIZE / 2
        canvas.line((left, y, right, y), base.FLOOR_COLOR, 24)
        canvas.circle((right if self.direction > 0 else left, y), 12, base.GOAL_COLOR)
        canvas.circle((left + (right - left) * self.position / self.length, y), 6, base.ANIMAL_COLOR)
