"""A cued T-maze with a delay."""

from typing import Any

from PIL.ImageDraw import ImageDraw

from nengo_rl.envs.tasks import arguments, base

BOUNDS = {f"{name} (0 or 1)": (0.0, 1.0) for name in ("left cue", "right cue", "choice signal")}
ARM_ENDS, JUNCTION, STEM_START = ((40, 70), (216, 70)), (128, 70), (128, 230)  # Pixels


class TMazeEnv(base.Task):
    """Remember a cue through a delay, then turn to its side. docs/tasks.md describes the arguments and `info`.

    The observation is [left cue, right cue, choice signal]. The action, 0 for left or 1 for right,
    has an effect only at the choice signal, so it cannot store the cue. It then ends the trial,
    with a reward of 1 if it is correct. Durations are in seconds.
    """

    def __init__(
        self,
        *,
        cue_duration: float = 0.25,
        delay: float = 0.5,
        repeats_cue: bool = False,
        step_duration: float = 0.05,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(BOUNDS, 2, step_duration, render_mode)
        self.repeats_cue = arguments.parse_flag("repeats_cue", repeats_cue)
        self._cue_steps = arguments.parse_duration("cue_duration", cue_duration, self.step_duration, 1)
        self._choice_step = self._cue_steps + arguments.parse_duration("delay", delay, self.step_duration)

    def start_trial(self) -> None:
        self._cue = int(self.np_random.integers(2))
        self._choice: int | None = None

    def apply_action(self, action: int) -> tuple[float, bool]:
        if self.step_count <= self._choice_step:
            return 0.0, False
        self._choice = action
        return float(action == self._cue), True

    def get_observation(self) -> tuple[float, ...]:
        is_choosing = self.step_count == self._choice_step
        is_cue_on = self.step_count < self._cue_steps or (is_choosing and self.repeats_cue)
        return is_cue_on and self._cue == 0, is_cue_on and self._cue == 1, is_choosing

    def get_info(self) -> dict[str, Any]:
        return {"cue": self._cue, "is_correct": self._choice == self._cue}

    def draw_scene(self, canvas: ImageDraw) -> None:
        for corridor in (ARM_ENDS, (STEM_START, JUNCTION)):
            canvas.line(corridor, base.FLOOR_COLOR, 32)
        for (x, y), is_on in zip(ARM_ENDS, self.get_observation()[:2], strict=True):
            canvas.circle((x, y - 40), 12, base.CUE_COLOR if is_on else base.INACTIVE_COLOR)
        if self._choice == self._cue:
            canvas.circle(ARM_ENDS[self._cue], 14, base.GOAL_COLOR)
        stem_y = STEM_START[1] + (JUNCTION[1] - STEM_START[1]) * self.step_count / self._choice_step
        canvas.circle((JUNCTION[0], stem_y) if self._choice is None else ARM_ENDS[self._choice], 7, base.ANIMAL_COLOR)
