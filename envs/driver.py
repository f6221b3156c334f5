"""The episode loop of one environment, advanced one step at a time."""

import math
import operator
from array import array
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.actions import ActionAdapter
from nengo_rl.envs.layers import can_change_reward, step_with_task_reward
from nengo_rl.envs.observations import MAX_MAGNITUDE, EnvironmentOutputError, ObservationAdapter

# Indices of the feedback vector. is_transition is 0 on the first observation of an episode.
REWARD, IS_TERMINAL, IS_TRANSITION = range(3)
FEEDBACK_SIZE = 3
MAX_ORIGIN_RATIO = 1e4  # Of a variable's first value to its second, above which the first is an outlier.


def convert_reward(reward: Any) -> float:
    try:
        value = float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except TypeError, ValueError:
        value = math.nan
    if not abs(value) < MAX_MAGNITUDE:
        raise EnvironmentOutputError(
            f"Invalid reward: got {reward!r}; expected a finite number below {MAX_MAGNITUDE:g}"
        )
    return value


class EnvironmentDriver:
    """Steps an environment, and resets it on the call after an episode ends.

    Episode i is seeded from (seed, i), so that a run can resume at any episode boundary.

    Attributes:
        output: [*observation, *feedback, *action mask] as of the last call of `apply_action`.
        observation: The environment's last observation.
        observation_log: None, or a list to which each observation is appended as a flat list.
        origin: Subtracted from the continuous values in float64, so that a large offset does not
            cost float32 precision. None is replaced with the first observation.
        returns: The return of each completed episode since `restart`, before any reward wrapper.
        lengths: The number of steps of each of those episodes.
        info: The last `info` of the environment.
        is_episodic: Pause at the end of each episode.
        is_paused: While true, `apply_action` holds the observation and reports no transition.
        is_external: While true, `apply_action` returns what `set_output` was given.
        step_limit: Pause when `step_count` reaches this.
    """

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.set_environment(env, seed)
        self.observations = ObservationAdapter(env.observation_space)
        self.actions = ActionAdapter(env.action_space)
        self.feedback_slice = slice(self.observations.size, self.observations.size + FEEDBACK_SIZE)
        self._empty_mask = [0.0] * sum(self.actions.counts)
        self.output = [0.0] * self.feedback_slice.stop + self._empty_mask
        self.origin: list[float] | None = []
        self.observation_log: list[list[float]] | None = None
        self.is_episodic = self.is_external = False
        self.restart()

    def set_environment(self, env: gym.Env, seed: int) -> None:
        """Use `env`, which has the same spaces, from the next episode on."""
        self.env, self.seed, self._has_reward_wrapper = env, seed, can_change_reward(env)

    def describe_spaces(self) -> str:
        """Return the properties of the spaces that a trained model depends on."""
        return f"{self.observations.describe_space()}; {self.actions.describe_space()}"

    def restart(self, episode_index: int = 0, step_count: int = 0) -> None:
        """Make the next call of `apply_action` begin episode `episode_index`."""
        self.episode_index, self.step_count = episode_index, step_count
        self.returns, self.lengths = array("d"), array("q")
        self.episode_return, self.episode_length = 0.0, 0
        self.info: dict[str, Any] = {}
        self.needs_reset, self.is_paused, self._is_origin_new = True, False, False
        self.step_limit = math.inf

    def apply_action(self, action: list[float]) -> list[float]:
        """Apply `action`, or reset the environment, and return `output`."""
        try:
            if self.is_external:
                pass
            elif self.is_paused:
                self.output[self.feedback_slice] = 0.0, 0.0, 0.0
            elif self.needs_reset:
                observation, self.info = self.env.reset(seed=derive_seed(self.seed, self.episode_index))
                self.set_output(observation, self.info)
                self.needs_reset, self.episode_return, self.episode_length = False, 0.0, 0
            else:
                self._step_environment(self.actions.read_action(action))
        except EnvironmentOutputError as error:
            raise EnvironmentOutputError(
                f"{error} (step {self.step_count + (not self.needs_reset)}, episode {self.episode_index + 1})"
            ) from None
        return self.output

    def _step_environment(self, action: Any) -> None:
        if self._has_reward_wrapper:
            result, task_reward = step_with_task_reward(self.env, action)
            reward, task_reward = convert_reward(result[1]), convert_reward(task_reward)
        else:
            result = self.env.step(action)
            reward = task_reward = convert_reward(result[1])
        observation, _, is_terminal, is_truncated, self.info = result
        self.set_output(observation, self.info, (reward, 1.0 if is_terminal else 0.0, 1.0))
        is_last = bool(is_terminal or is_truncated)
        self.record_progress(self.episode_return + task_reward, self.episode_length + 1, is_last)

    def set_output(
        self,
        observation: Any,
        info: Mapping[str, Any] | None = None,
        feedback: tuple[float, float, float] = (0.0, 0.0, 0.0),
    ) -> None:
        vector = self.observations.flatten(observation)
        if self.observation_log is not None:
            self.observation_log.append(vector.copy())
        if self.origin is None:
            self.origin, self._is_origin_new = [float(x) for x in vector[: self.observations.dimensions]], True
        elif self._is_origin_new:  # An outlier as the origin would cost every later value its precision.
            pairs, self._is_origin_new = zip(self.origin, vector, strict=False), False
            self.origin = [first if abs(first) <= MAX_ORIGIN_RATIO * abs(x) else float(x) for first, x in pairs]
        vector[: len(self.origin)] = map(operator.sub, vector, self.origin, strict=False)
        vector += feedback
        mask = info.get("action_mask") if info and self._empty_mask else None
        vector += self._empty_mask if mask is None else self.actions.flatten_mask(mask)
        self.observation, self.output = observation, vector

    def record_progress(self, episode_return: float, length: int, is_last: bool) -> None:
        """Set the totals of the current episode. For a compiled environment, its runner calls this."""
        self.step_count += length - (0 if self.needs_reset else self.episode_length)
        self.episode_return, self.episode_length, self.needs_reset = episode_return, length, is_last
        if is_last:
            self.returns.append(episode_return)
            self.lengths.append(length)
            self.episode_index += 1
        self.is_paused = (is_last and self.is_episodic) or self.step_count >= self.step_limit
