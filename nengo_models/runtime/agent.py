"""The high-level interface: train, evaluate, predict, save and load."""

import itertools
import signal
import time
from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.extras import require_extra
from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.config import EncodingConfig, RunConfig
from nengo_rl.envs.factory import EnvironmentSource, create_environment, find_registration
from nengo_rl.runtime.checkpoint import Checkpoint, Snapshot, check_compatibility, read_checkpoint, write_checkpoint
from nengo_rl.runtime.config_files import ConfigSource, create_config
from nengo_rl.runtime.history import Episode, History
from nengo_rl.runtime.inference import InferenceRunners, run_episodes
from nengo_rl.runtime.runner import create_runner

if TYPE_CHECKING:
    from nengo_rl.pixels import PixelPipeline

PROGRESS_INTERVAL = 0.2  # Seconds
CHUNK_STATE_BYTES = 2**23
MAX_REPEATED_STEPS = 100_000  # A longer partial episode is restarted on resume, not repeated.


class DivergenceError(ArithmeticError):
    """The learned state is no longer finite."""


def get_reward_threshold(config: RunConfig, env: gym.Env) -> float | None:
    threshold = config.reward_threshold
    if threshold is None and env.spec is not None:
        threshold = env.spec.reward_threshold
    if config.stop_when_solved and threshold is None:
        raise ValueError("--stop-when-solved needs --reward-threshold: the environment has no reward_threshold")
    return threshold


class Agent:
    """A model, its environment and its training history.

    Args:
        env: An id, an instance, or a function that returns an instance. By default, the
            configuration's `env_id`.
        config: A configuration object, a mapping or the path of a TOML file.
        regressor_arrays: The regressor of a checkpoint, for learning from pixels.
        settings: Values that override `config`, such as `seed`, `backend`, `model` or `encoder`.

    Attributes:
        history: The completed training episodes.
        reward_threshold: The return that counts as solved, or None.
        activity: What `train` is doing before the first episode, such as training a regressor.
        solved_at_step: The step at which the task was first solved, or None.
    """

    def __init__(
        self,
        env: EnvironmentSource | None = None,
        *,
        config: ConfigSource = None,
        regressor_arrays: Mapping[str, NDArray] | None = None,
        **settings: Any,
    ) -> None:
        self.config = create_config(config, **settings | ({"env_id": env} if isinstance(env, str) else {}))
        source = self.config.env_id if env is None else env
        if source is None:
            raise ValueError("The configuration has no env_id; pass the environment as env")
        self._source: EnvironmentSource = source
        self._pixels: PixelPipeline | None = None
        self.activity: str | None = None
        env = self.create_environment()
        if isinstance(self.config, EncodingConfig) and self.config.observation == "pixels":
            require_extra("cv2", "pixels")
            from nengo_rl import pixels

            self._pixels = pixels.PixelPipeline(self.config, env, regressor_arrays)
        self._base_env, self.env = env, self._pixels.wrap_environment(env) if self._pixels else env
        start_time = time.process_time()
        if not isinstance(source, str):
            env_id, env_kwargs = (None if self.config.wrappers else find_registration(env)) or (None, {})
            self.config = self.config.model_copy(update={"env_id": env_id, "env_kwargs": env_kwargs})
        self.reward_threshold = get_reward_threshold(self.config, self.env)
        self.history = History()
        self.solved_at_step: int | None = None
        self._create_runners()
        self._latest = self._boundary = Snapshot(self._runner.get_state(), 0)
        self._needs_rewind = False
        self._prediction_indices = itertools.count()
        self.timing = {"cpu_seconds": time.process_time() - start_time, "loop_seconds": 0.0, "loop_steps": 0.0}

    def _create_runners(self) -> None:
        self._runner = create_runner(self.env, self.config, "train")
        self._inference = InferenceRunners(self.env, self.config, self._runner.driver)

    @property
    def network(self) -> Any:
        """The `AgentNetwork` that is trained; None for a baseline that is not a Nengo model."""
        return getattr(self._runner, "network", None)

    @property
    def regressor(self) -> Any:
        """The `StateRegressor` of an agent that learns from pixels with one, or None."""
        return self._pixels and self._pixels.regressor

    @property
    def step_count(self) -> int:
        """The number of environment steps of training so far."""
        return self._latest.step_count

    @property
    def state(self) -> Mapping[str, NDArray]:
        """The learned arrays by name, such as "weights"."""
        return self._latest.state

    def create_environment(self, **env_kwargs: Any) -> gym.Env:
        """Return a new environment, or the agent's own if it was given an instance."""
        env = create_environment(
            self._source,
            self.config.env_kwargs | env_kwargs,
            self.config.wrapper_pairs,
            needs_images=self.config.observation == "pixels",
        )
        return self._pixels.wrap_environment(env) if self._pixels else env

    def train(
        self,
        max_steps: int | None = None,
        callback: Callable[[Episode], Any] | None = None,
        *,
        on_progress: Callable[[], Any] | None = None,
    ) -> History:
        """Train for `max_steps` more environment steps, and return the whole history.

        Args:
            max_steps: By default, the steps that remain of the configuration's `max_steps`.
            callback: Called with each completed episode. A true result stops training.
            on_progress: Called about five times per second. A true result stops training.
        """
        if max_steps is not None and not (max_steps >= 0 and float(max_steps).is_integer()):
            raise ValueError(f"max_steps must be a non-negative integer, got {max_steps!r}")
        last_step = self.config.max_steps if max_steps is None else self.step_count + int(max_steps)
        self._cpu_origin = time.process_time() - self.timing["cpu_seconds"]
        with defer_signals(signal.SIGINT, signal.SIGTERM) as received:
            if self.step_count < last_step and not self._prepare_regressor(received.__len__, on_progress or bool):
                return self.history
            self._runner.compile()
            chunk_steps, progress_time, is_stopped = 16, 0.0, False
            # Each chunk copies and checks the state, so a large state needs longer chunks.
            chunk_seconds = PROGRESS_INTERVAL * max(1, sum(x.nbytes for x in self.state.values()) / CHUNK_STATE_BYTES)
            while self.step_count < last_step and len(self.history) < (self.config.max_episodes or np.inf):
                start_time = time.perf_counter()
                if on_progress and start_time - progress_time > PROGRESS_INTERVAL:
                    progress_time, is_stopped = start_time, is_stopped or on_progress()
                if received or is_stopped:
                    break
                step_count = self._run_chunk(last_step, chunk_steps, received.__len__)
                if self._runner.driver.needs_reset:
                    is_stopped = self._record_episode(callback)
                end_time = time.perf_counter()
                self.timing["loop_seconds"] += end_time - start_time
                self.timing["loop_steps"] += step_count
                if step_count == chunk_steps:
                    chunk_steps = max(
                        1, min(4 * chunk_steps, int(chunk_steps * chunk_seconds / (end_time - start_time)))
                    )
        return self.history

    def _prepare_regressor(self, should_stop: Callable[[], Any], on_progress: Callable[[], Any]) -> bool:
        """Train the regressor if there is an untrained one, and return False if that was interrupted."""
        if not (self._pixels and self._pixels.needs_training):
            return True

        progress_time = 0.0

        def report_activity(activity: str) -> None:
            nonlocal progress_time
            is_due = activity != self.activity or time.perf_counter() - progress_time > PROGRESS_INTERVAL
            if is_due:
                self.activity, progress_time = activity, time.perf_counter()
            if should_stop() or (is_due and on_progress()):
                raise InterruptedError

        try:
            self._pixels.train_regressor(self.env, report_activity)
        except InterruptedError:
            return False
        finally:
            self.activity = None
        self._close_runners()
        self.env = self._pixels.wrap_environment(self._base_env)
        self._create_runners()
        return True

    def _run_chunk(self, last_step: int, max_steps: int, should_stop: Callable[[], Any]) -> int:
        """Run part of an episode, keep the resulting state if it is valid, and return the step count."""
        runner, driver = self._runner, self._runner.driver
        if self._needs_rewind:
            runner.set_state(self._boundary.state)
            driver.restart(len(self.history), self._boundary.step_count)
        self._needs_rewind, first_step = True, driver.step_count
        try:
            runner.run_episode(min(max_steps, last_step - first_step), should_stop)
        finally:
            self.timing["cpu_seconds"] = time.process_time() - self._cpu_origin
            state = runner.get_state()
            self._check_finite(state)
        self._latest, self._needs_rewind = Snapshot(state, driver.step_count), False
        if driver.needs_reset or driver.episode_length > MAX_REPEATED_STEPS:
            self._boundary = self._latest
        return driver.step_count - first_step

    def _check_finite(self, state: Mapping[str, NDArray]) -> None:
        for name, value in state.items():
            if not np.isfinite(value).all():
                rates = " or ".join(f"{key} ({getattr(self.config, key)})" for key in self.config.rate_settings)
                raise DivergenceError(
                    f"Learning diverged: {name} is not finite at step {self._runner.driver.step_count}; "
                    f"lower the learning rate {rates}"
                )

    def _record_episode(self, callback: Callable[[Episode], Any] | None) -> bool:
        """Append the episode that has just ended, and return whether training should stop."""
        driver, threshold = self._runner.driver, self.reward_threshold
        self.history.append(
            self.step_count,
            driver.returns.pop(),
            driver.lengths.pop(),
            self.timing["cpu_seconds"],
            self._runner.compute_metrics(),
        )
        if self.solved_at_step is None and threshold is not None and self.history.is_solved(threshold):
            self.solved_at_step = self.step_count
        is_stopped = callback is not None and callback(self.history[-1])
        return bool(is_stopped or (self.config.stop_when_solved and self.solved_at_step == self.step_count))

    def run_evaluation(
        self,
        episode_count: int = 20,
        *,
        deterministic: bool = False,
        seed: int | None = None,
        env: gym.Env | None = None,
    ) -> History:
        """Like `evaluate`, but return the lengths and the model's metrics too."""
        if episode_count < 1:
            raise ValueError(f"episode_count must be at least 1, got {episode_count}")
        runner = self._inference.get_runner(
            self._latest, deterministic, self.config.compile_environment and env is None
        )
        evaluation_env = self.create_environment() if env is None else env
        is_shared = evaluation_env.unwrapped is self.env.unwrapped
        self._needs_rewind |= is_shared and not self._runner.driver.needs_reset
        seed = derive_seed(self.config.seed if seed is None else seed, "evaluation")
        try:
            return run_episodes(runner, evaluation_env, seed, episode_count)
        finally:
            if env is None and not is_shared:
                evaluation_env.close()

    def evaluate(self, episode_count: int = 20, *, deterministic: bool = False, seed: int | None = None) -> NDArray:
        """Return the return of each of `episode_count` episodes without learning.

        Training is not affected. An episode is truncated after 200,000 steps.

        Args:
            deterministic: Take the most probable action instead of sampling.
            seed: Seed of the episodes; by default the agent's. They differ from those of training.
        """
        return self.run_evaluation(episode_count, deterministic=deterministic, seed=seed).returns

    def predict(self, observation: Any, *, deterministic: bool = False) -> Any:
        """Return an action for `observation`: sampled, or the most probable if `deterministic`."""
        seed = 0 if deterministic else derive_seed(self.config.seed, "prediction", next(self._prediction_indices))
        return self._inference.get_runner(self._latest, deterministic).compute_action(observation, seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a checkpoint atomically."""
        checkpoint = Checkpoint(
            self.config.model_dump(mode="json"),
            self._runner.driver.describe_spaces(),
            self._latest,
            self._boundary,
            self.history.columns,
            self._runner.driver.origin,
            self.timing,
            self.regressor.export_arrays() if self.regressor else {},
        )
        write_checkpoint(path, checkpoint)

    @classmethod
    def load(cls, path: str | PathLike[str], env: EnvironmentSource | None = None, **settings: Any) -> Self:
        """Return the agent of a checkpoint or of a run directory.

        Args:
            env: Replaces the stored id; required for an environment without one.
            settings: Values that override the stored configuration, such as `backend`. By
                default the agent runs on the compiled simulator, on the CPU.
        """
        checkpoint = read_checkpoint(path)
        config = checkpoint.config | {"backend": "jax", "device": "cpu"}
        agent = cls(env, config=config, regressor_arrays=checkpoint.regressor, **settings)
        check_compatibility(checkpoint, path, agent.config, agent._runner.driver.describe_spaces(), agent.state)
        # An array that the checkpoint lacks keeps its initial value.
        agent._latest, agent._boundary = (
            Snapshot({**agent.state, **state}, count) for state, count in (checkpoint.latest, checkpoint.boundary)
        )
        agent._needs_rewind = True
        agent._runner.driver.origin = checkpoint.observation_origin
        agent.history, agent.timing = History(checkpoint.history), checkpoint.timing
        if agent.reward_threshold is not None:
            agent.solved_at_step = agent.history.find_solved_step(agent.reward_threshold)
        return agent

    def close(self) -> None:
        """Release the simulators and close the environment."""
        self._close_runners()
        self.env.close()

    def _close_runners(self) -> None:
        self._runner.close()
        self._inference.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
