"""The training loop of every model."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from nengo_rl.envs.layers import freeze_statistics
from nengo_rl.runtime.checkpoint import Checkpoint, Snapshot
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.episode_log import PHASE_COLUMN
from nengo_rl.runtime.history import Episode, History
from nengo_rl.runtime.logged_info import add_logged_info
from nengo_rl.runtime.model import Preprocessor
from nengo_rl.runtime.protocol import Span
from nengo_rl.runtime.runner import EpisodeResult, Runner

PROGRESS_INTERVAL = 0.2  # Seconds
CHUNK_STATE_BYTES = 2**23
MAX_REPEATED_STEPS = 100_000  # A longer partial episode is restarted on resume, not repeated.
SPIKE_COLLECTION_STEPS = 1000  # The simulator's sums have single precision.


class DivergenceError(ArithmeticError):
    """The learned state is no longer finite."""


def get_reward_threshold(config: RunConfig, env: gym.Env) -> float | None:
    threshold = config.reward_threshold
    if threshold is None and env.spec is not None:
        threshold = env.spec.reward_threshold
    if config.stop_when_solved and threshold is None:
        raise ValueError("--stop-when-solved needs --reward-threshold: the environment has no reward_threshold")
    return threshold


def train_estimator(
    preprocessor: Preprocessor,
    env: gym.Env,
    set_activity: Callable[[str | None], None],
    should_stop: Callable[[], Any],
    on_progress: Callable[[], Any] | None,
) -> bool:
    """Train the estimator of `preprocessor`, and return False if that was stopped."""
    progress_time, previous_activity = 0.0, None

    def report_activity(activity: str) -> None:
        nonlocal progress_time, previous_activity
        is_due = activity != previous_activity or time.perf_counter() - progress_time > PROGRESS_INTERVAL
        if is_due:
            previous_activity, progress_time = activity, time.perf_counter()
            set_activity(activity)
        if should_stop() or (is_due and on_progress and on_progress()):
            raise InterruptedError

    try:
        preprocessor.train_estimator(env, report_activity)
    except InterruptedError:
        return False
    finally:
        set_activity(None)
    return True


class Trainer:
    """Drives a runner in chunks, and keeps the last valid state.

    Attributes:
        latest: The state after the last chunk.
        boundary: The state at the end of the last episode.
        needs_restore: The runner must return to `boundary` before its next step.
        span: The phase that the runner is set up for.
        timing: The run's totals of time, and of spikes and synaptic operations in `counted_steps`.
    """

    def __init__(self, runner: Runner, config: RunConfig) -> None:
        self.runner, self.config = runner, config
        self.reward_threshold = get_reward_threshold(config, runner.driver.env)
        self.history = History()
        self.solved_at_step: int | None = None
        self.latest = self.boundary = runner.create_snapshot()
        self.needs_restore, self.span = False, Span()
        self.timing = {"cpu_seconds": 0.0, "loop_seconds": 0.0, "loop_steps": 0.0}
        self._uncollected_steps = 0

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Continue from `checkpoint`. An array that its format version lacks keeps its initial value."""
        initial_state = self.latest.state
        self.latest = self.boundary = checkpoint.latest._replace(state={**initial_state, **checkpoint.latest.state})
        if checkpoint.boundary is not checkpoint.latest:
            self.boundary = checkpoint.boundary._replace(state={**initial_state, **checkpoint.boundary.state})
        self.history, self.timing, self.needs_restore = History(checkpoint.history), checkpoint.timing, True
        self.runner.restore_snapshot(self.latest, len(self.history))
        if self.reward_threshold is not None:
            self.solved_at_step = self.history.find_solved_step(self.reward_threshold)

    def replace_runner(self, runner: Runner, is_equivalent: bool) -> None:
        """Continue with `runner`. It repeats a partial episode if it `is_equivalent`, and else restarts it."""
        if not (is_equivalent or self.needs_restore):
            self.boundary = self.latest
        self.collect_spike_totals()
        self.runner, self.needs_restore = runner, True

    def enter_span(self, span: Span) -> None:
        """Continue in `span`. A partial episode of an earlier one is not logged, but its learning is kept."""
        if self.boundary.step_count < span.first_step:
            self.boundary, self.needs_restore = self.latest, True
        self.span = span

    def has_completed(self, span: Span) -> bool:
        return self.latest.step_count >= span.last_step or len(self.history) >= span.last_episode

    def set_state(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Replace learned arrays, and restart a partial episode."""
        state = dict(self.latest.state)
        for name, value in arrays.items():
            if name not in state:
                raise ValueError(f"The state has no array {name!r}; it has {', '.join(state)}")
            array = np.array(value, state[name].dtype)
            if array.shape != state[name].shape or not np.isfinite(array).all():
                raise ValueError(f"{name} must be finite and have the shape {state[name].shape}, got {array!r}")
            state[name] = array
        self.latest = self.boundary = self.latest._replace(state=state)
        self.needs_restore = True

    def collect_spike_totals(self) -> None:
        """Add the runner's counts to `timing`."""
        if self._uncollected_steps and (totals := self.runner.collect_spike_totals()):
            for name, value in {**totals, "counted_steps": self._uncollected_steps}.items():
                self.timing[name] = self.timing.get(name, 0.0) + value
        self._uncollected_steps = 0

    def train_until(
        self,
        last_step: int,
        callback: Callable[[Episode], Any] | None,
        on_progress: Callable[[], Any] | None,
        should_stop: Callable[[], Any],
    ) -> bool:
        """Train up to step `last_step` or the end of `span`; return whether the threshold or a callback stopped it."""
        last_step = int(min(last_step, self.span.last_step))
        self._cpu_origin = time.process_time() - self.timing["cpu_seconds"]
        self.runner.compile()
        chunk_steps, progress_time, is_stopped = 16, 0.0, False
        # Each chunk copies and checks the state, so a large state needs longer chunks.
        state_bytes = sum(array.nbytes for array in self.latest.state.values())
        chunk_seconds = PROGRESS_INTERVAL * max(1, state_bytes / CHUNK_STATE_BYTES)
        while self.latest.step_count < last_step and not self.has_completed(self.span):
            start_time = time.perf_counter()
            if on_progress and start_time - progress_time > PROGRESS_INTERVAL:
                progress_time, is_stopped = start_time, is_stopped or on_progress()
            if should_stop() or is_stopped:
                break
            step_count, episodes = self._run_chunk(last_step, chunk_steps, should_stop)
            for episode in episodes:
                is_stopped |= self._record_episode(episode, callback)
            seconds = time.perf_counter() - start_time
            self.timing["loop_seconds"] += seconds
            self.timing["loop_steps"] += step_count
            if step_count >= chunk_steps:
                chunk_steps = max(1, min(4 * chunk_steps, int(chunk_steps * chunk_seconds / seconds)))
        return bool(is_stopped or should_stop())

    def _run_chunk(
        self, last_step: int, max_steps: int, should_stop: Callable[[], Any]
    ) -> tuple[int, list[EpisodeResult]]:
        """Run part of an episode, keep the resulting state if it is valid, and return the steps and episodes."""
        runner, driver = self.runner, self.runner.driver
        if self.needs_restore:
            runner.restore_snapshot(self.boundary, len(self.history))
        if driver.needs_reset and not self.span.is_learning:
            freeze_statistics(driver.env)
        self.needs_restore, first_step = True, runner.step_count
        try:
            episodes = runner.run_steps(min(max_steps, last_step - first_step), should_stop)
        finally:
            self.timing["cpu_seconds"] = time.process_time() - self._cpu_origin
            self._uncollected_steps += runner.step_count - first_step
            if self._uncollected_steps >= SPIKE_COLLECTION_STEPS:
                self.collect_spike_totals()
            snapshot = runner.create_snapshot()
            self._check_finite(snapshot)
        if not self.span.is_learning:  # A frozen model has only some of the arrays, and later phases are not frozen.
            switches = {key: x for key, x in self.boundary.environment.items() if key.endswith(".update_running_mean")}
            snapshot = snapshot._replace(state=self.boundary.state, environment={**snapshot.environment, **switches})
        episodes = [episode._replace(metrics=self._collect_metrics(episode)) for episode in episodes]
        self.latest, self.needs_restore = snapshot, False
        if driver.needs_reset or driver.episode_length > MAX_REPEATED_STEPS:
            self.boundary = snapshot
        return snapshot.step_count - first_step, episodes

    def _collect_metrics(self, episode: EpisodeResult) -> dict[str, float]:
        phase = {} if self.span.phase_index is None else {PHASE_COLUMN: self.span.phase_index}
        return add_logged_info({**episode.metrics, **phase}, self.config.logged_info, self.runner.driver.info)

    def _check_finite(self, snapshot: Snapshot) -> None:
        for name, value in snapshot.state.items():
            if not np.isfinite(value).all():
                settings = self.config.get_model_settings().items()
                rates = [
                    f"{key} ({rate})" for key, rate in settings if self.config.get_declaration(key).is_learning_rate
                ]
                raise DivergenceError(
                    f"Learning diverged: {name} is not finite at step {snapshot.step_count}; "
                    f"lower the learning rate {' or '.join(rates)}".rstrip()
                )

    def _record_episode(self, episode: EpisodeResult, callback: Callable[[Episode], Any] | None) -> bool:
        """Append an episode that has just ended, and return whether training should stop."""
        step, threshold = self.latest.step_count, self.reward_threshold
        self.history.append(step, episode.episode_return, episode.length, self.timing["cpu_seconds"], episode.metrics)
        if self.solved_at_step is None and threshold is not None and self.history.is_solved(threshold):
            self.solved_at_step = step
        is_stopped = callback is not None and callback(self.history[-1])
        return bool(is_stopped or (self.config.stop_when_solved and self.solved_at_step == step))
