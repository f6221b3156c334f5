"""Pavlovian trace conditioning."""

from typing import Any

from PIL.ImageDraw import ImageDraw

from nengo_rl.envs.tasks import arguments, base


class ConditioningEnv(base.Task):
    """An interval, a cue, a delay and a reward that may be omitted. docs/tasks.md describes the arguments and `info`.

    The observation is [cue]. Neither of the two actions has an effect. After `min_interval`, the
    cue starts with the same probability on every step, so elapsed time does not predict it.
    Durations are in seconds.
    """

    def __init__(
        self,
        *,
        min_interval: float = 0.5,
        mean_interval: float = 1.5,
        cue_duration: float = 0.25,
        delay: float = 0.75,
        post_reward_duration: float = 0.5,
        omission_probability: float = 0.1,
        step_duration: float = 0.05,
        render_mode: str | None = None,
    ) -> None:
        super().__init__({"cue (0 or 1)": (0.0, 1.0)}, 2, step_duration, render_mode)
        step_duration = self.step_duration
        self.omission_probability = arguments.parse_number("omission_probability", omission_probability, 0, 1)
        self._min_interval_steps = arguments.parse_duration("min_interval", min_interval, step_duration, 1)
        mean_excess = arguments.parse_number("mean_interval", mean_interval, min_interval) - min_interval
        self._onset_probability = 1 / (1 + mean_excess / step_duration)
        self._cue_steps = arguments.parse_duration("cue_duration", cue_duration, step_duration, 1)
        self._delay_steps = arguments.parse_duration("delay", delay, step_duration)
        self._post_reward_steps = arguments.parse_duration("post_reward_duration", post_reward_duration, step_duration)

    def start_trial(self) -> None:
        self._is_omitted = bool(self.np_random.random() < self.omission_probability)
        self._onset_step = self._min_interval_steps + int(self.np_random.geometric(self._onset_probability)) - 1
        self._reward_step = self._onset_step + self._cue_steps + self._delay_steps

    def apply_action(self, action: int) -> tuple[float, bool]:
        is_rewarded = self.step_count == self._reward_step and not self._is_omitted
        return float(is_rewarded), self.step_count >= self._reward_step + self._post_reward_steps

    def get_observation(self) -> tuple[float, ...]:
        return (0 <= self.step_count - self._onset_step < self._cue_steps,)

    def get_info(self) -> dict[str, Any]:
        return {
            "time": self.step_count * self.step_duration,
            "cue_time": self._onset_step * self.step_duration,
            "reward_time": self._reward_step * self.step_duration,
            "is_cue_onset": self.step_count == self._onset_step,
            "is_reward_time": self.step_count == self._reward_step,
            "is_omitted": self._is_omitted,
        }

    def draw_scene(self, canvas: ImageDraw) -> None:
        has_reward = self.step_count >= self._reward_step and not self._is_omitted
        lamps = (("cue", 72, base.CUE_COLOR, self.get_observation()[0]), ("reward", 184, base.GOAL_COLOR, has_reward))
        for label, x, color, is_on in lamps:
            canvas.circle((x, 112), 40, color if is_on else base.INACTIVE_COLOR)
            canvas.text((x, 180), label, base.ANIMAL_COLOR, anchor="mm", font_size=24)
