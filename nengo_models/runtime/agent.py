"""The high-level interface: train, evaluate, predict, save and load."""

import signal
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import gymnasium as gym
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.factory import EnvironmentSource
from nengo_rl.runtime.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from nengo_rl.runtime.compatibility import check_compatibility, create_loaded_config
from nengo_rl.runtime.config_files import ConfigSource, create_config
from nengo_rl.runtime.edits import EditGuard, create_readonly_view
from nengo_rl.runtime.environment import AgentEnvironment, get_observation_labels
from nengo_rl.runtime.history import Episode, History
from nengo_rl.runtime.inference import Inference
from nengo_rl.runtime.instruments import Instrumentation
from nengo_rl.runtime.lesion import Lesion, create_lesion
from nengo_rl.runtime.logged_info import check_logged_info
from nengo_rl.runtime.network_runner import NetworkRunner, create_runner
from nengo_rl.runtime.protocol import Protocol, Span
from nengo_rl.runtime.recording.data import Recording
from nengo_rl.runtime.recording.recorder import Recorder, check_count
from nengo_rl.runtime.training import Trainer, train_estimator

UNLIMITED_STEPS = 2**53


class Agent:
    """A model, its environment and its training history.

    Args:
        env: An id, an instance, or a function that returns an instance. By default, the
            configuration's `env_id`.
        config: A configuration object, a mapping or the path of a TOML file.
        regressor_arrays: The regressor of a checkpoint.
        settings: Values that override `config`, such as `seed`, `backend`, `model` or `encoder`.
            `model` can be a subclass of `Controller`, whose keyword parameters are settings too.

    Attributes:
        activity: What `train` is doing before the first episode, such as training a regressor.
    """

    def __init__(
        self,
        env: EnvironmentSource | None = None,
        *,
        config: ConfigSource = None,
        regressor_arrays: Mapping[str, NDArray] | None = None,
        **settings: Any,
    ) -> None:
        if env is not None and settings.get("env_id", env) not in (env, None):
            raise ValueError(f"env_id={settings['env_id']!r} has no effect if env is given; pass one of them")
        config = create_config(config, **settings | ({"env_id": env} if isinstance(env, str) else {}))
        source = config.env_id if env is None else env
        if source is None:
            raise ValueError("The configuration has no env_id; pass the environment as env")
        self._environment = AgentEnvironment(source, config, regressor_arrays)
        self.config, self.preprocessor = self._environment.config, self._environment.preprocessor
        check_logged_info(self.config)
        self.activity: str | None = None
        self._instrumentation = Instrumentation(self._environment)
        start_time = time.process_time()
        self._create_runners()
        self._protocol = Protocol(self._environment, getattr(self._runner.network, "controller", None))
        self.timing["cpu_seconds"] = time.process_time() - start_time

    def _create_runners(self, trainer: Trainer | None = None) -> None:
        """Create the runners of the current environment. They continue the training of `trainer`, if it is given."""
        self._runner = create_runner(self._environment, "train", is_compiled=self.config.compile_environment)
        self.config = self._environment.config = getattr(self._runner.network, "run_config", self.config)
        self._trainer: Trainer = trainer or Trainer(self._runner, self.config)
        self._inference = Inference(self._environment)
        self._edit_guard = EditGuard(self._runner.network)
        if trainer:
            self._runner.restore_snapshot(trainer.latest, len(trainer.history))
            trainer.replace_runner(self._runner, is_equivalent=True)

    def _enter_span(self, span: Span) -> None:
        self._trainer.enter_span(span)
        if self._environment.select_variant(span.env_kwargs):
            self._close_runners()
            self._create_runners(self._trainer)

    def _select_runner(self) -> None:
        self._instrumentation.select_runner(self._trainer, self._runner)

    def _get_network_runner(self, feature: str) -> NetworkRunner:
        if not isinstance(self._runner, NetworkRunner):
            raise ValueError(f"{feature} needs a Nengo model, and model={self.config.model!r} is not one")
        self._edit_guard.check_edits()
        return self._runner

    @property
    def env(self) -> gym.Env:
        """The training environment."""
        return self._environment.env

    @property
    def network(self) -> Any:
        """The network that is trained, with `environment`, `controller` and the controller's attributes.

        It is already built, so an edit raises a ValueError, at once or in the agent's next call.
        None for a baseline that is not a Nengo model.
        """
        return self._edit_guard.expose_network()

    @property
    def regressor(self) -> Any:
        """The `StateRegressor` of an agent that learns from pixels with one, or None."""
        return self.preprocessor.estimator

    @property
    def history(self) -> History:
        """The completed training episodes."""
        return self._trainer.history

    @property
    def reward_threshold(self) -> float | None:
        """The return that counts as solved, or None."""
        return self._trainer.reward_threshold

    @reward_threshold.setter
    def reward_threshold(self, threshold: float | None) -> None:
        self._trainer.reward_threshold = threshold

    @property
    def solved_at_step(self) -> int | None:
        """The step at which the task was first solved, or None."""
        return self._trainer.solved_at_step

    @property
    def timing(self) -> dict[str, float]:
        self._trainer.collect_spike_totals()
        return self._trainer.timing

    @property
    def step_count(self) -> int:
        """The number of environment steps of training so far."""
        return self._trainer.latest.step_count

    @property
    def state(self) -> Mapping[str, NDArray]:
        """The learned arrays by name, such as "weights". They are read-only."""
        return MappingProxyType({name: create_readonly_view(x) for name, x in self._trainer.latest.state.items()})

    def set_state(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Replace some arrays of `state`. A partial training episode then starts again."""
        self._trainer.set_state(arrays)

    def create_environment(self, **env_kwargs: Any) -> gym.Env:
        """Return a new environment in the state of the agent's own, or that one if it was given an instance."""
        return self._environment.create_copy(**env_kwargs)

    def train(
        self,
        max_steps: int | None = None,
        callback: Callable[[Episode], Any] | None = None,
        *,
        on_progress: Callable[[], Any] | None = None,
    ) -> History:
        """Train for `max_steps` more environment steps, and return the whole history.

        Args:
            max_steps: By default, the steps that remain of the configuration's `max_steps` or `phases`.
            callback: Called with each completed episode. A true result stops training.
            on_progress: Called about five times per second. A true result stops training.
        """
        if max_steps is not None and not (max_steps >= 0 and float(max_steps).is_integer()):
            raise ValueError(f"max_steps must be a non-negative integer, got {max_steps!r}")
        if max_steps and self._protocol.is_complete(self._trainer):
            raise ValueError("The last of the phases has ended; to train on, save the agent and load it with phases=[]")
        self._edit_guard.check_edits()
        total_steps = UNLIMITED_STEPS if self.config.phases else self.config.max_steps
        last_step = total_steps if max_steps is None else self.step_count + int(max_steps)
        with defer_signals(signal.SIGINT, signal.SIGTERM) as has_signal:

            def end_episode(episode: Episode) -> Any:
                result = callback and callback(episode)
                self._select_runner()  # The callback can start or end a lesion.
                return result

            if self.step_count < last_step and self.preprocessor.needs_training:
                self._train_preprocessor(has_signal, on_progress)
            for span in () if self.preprocessor.needs_training else self._protocol.iterate_spans(self._trainer):
                if not self._trainer.has_completed(span):
                    self._enter_span(span)
                    self._select_runner()
                    with self._edit_guard.allow_attributes():
                        is_stopped = self._trainer.train_until(
                            last_step, callback and end_episode, on_progress, has_signal
                        )
                    if is_stopped or self.step_count >= last_step:
                        break
        return self.history

    def _train_preprocessor(self, should_stop: Callable[[], Any], on_progress: Callable[[], Any] | None) -> None:
        timing, start_time = self.timing, time.process_time()
        if not train_estimator(
            self.preprocessor, self.env, partial(setattr, self, "activity"), should_stop, on_progress
        ):
            return
        self._close_runners()
        self._environment.apply_preprocessor()
        self._create_runners()
        self.timing["cpu_seconds"] = timing["cpu_seconds"] + time.process_time() - start_time

    def run_evaluation(
        self,
        episode_count: int = 20,
        *,
        deterministic: bool = False,
        seed: int | None = None,
        env: gym.Env | None = None,
    ) -> History:
        """Like `evaluate`, but return the lengths and the model's metrics too. `env` replaces the environment."""
        return self._run_evaluation(episode_count, deterministic, seed, env, None)

    def _run_evaluation(
        self, episode_count: int, deterministic: bool, seed: int | None, env: gym.Env | None, recorder: Recorder | None
    ) -> History:
        if episode_count < 1:
            raise ValueError(f"episode_count must be at least 1, got {episode_count}")
        self._edit_guard.check_edits()
        seed = derive_seed(self.config.seed if seed is None else seed, "evaluation")
        try:
            return self._inference.run_episodes(
                self._trainer.latest,
                episode_count,
                deterministic,
                seed,
                env,
                self._instrumentation.get_instruments(recorder),
            )
        finally:
            self._trainer.needs_restore |= (
                self._environment.is_interrupted and not self._trainer.runner.driver.needs_reset
            )
            self._environment.is_interrupted = False

    def evaluate(self, episode_count: int = 20, *, deterministic: bool = False, seed: int | None = None) -> NDArray:
        """Return the return of each of `episode_count` episodes without learning.

        They start from the state of the training environment, such as its running statistics.
        Training is not affected. An episode is truncated after 200,000 steps.

        Args:
            deterministic: Take the most probable action instead of sampling.
            seed: Seed of the episodes; by default the agent's. They differ from those of training.
        """
        return self.run_evaluation(episode_count, deterministic=deterministic, seed=seed).returns

    def predict(
        self,
        observation: Any,
        *,
        deterministic: bool = False,
        episode_start: bool = True,
        reward: float = 0.0,
        action_mask: Any = None,
    ) -> Any:
        """Return an action for `observation`: sampled, or the most probable if `deterministic`.

        Args:
            episode_start: Reset the transient state first. With False, a recurrent controller keeps its memory.
            reward: The reward since the previous call, for a controller that reads it.
            action_mask: The environment's `info["action_mask"]`.
        """
        self._edit_guard.check_edits(is_frequent=True)
        snapshot = self._trainer.latest
        return self._inference.predict_action(
            snapshot,
            observation,
            deterministic,
            episode_start,
            reward,
            action_mask,
            self._instrumentation.get_instruments(),
        )

    def lesion(
        self, target: str, *, fraction: float | None = None, indices: ArrayLike | None = None, seed: int | None = None
    ) -> AbstractContextManager[Lesion]:
        """Silence neurons within a `with` block, in training, evaluation, recording and prediction.

        Lesions nest, and are not saved. If the lesions differ between two calls of `train`, a partial
        episode starts again, from what has been learned so far.

        Args:
            target: The attribute path of a population, such as "encoder.neurons".
            fraction: Silence this fraction of its neurons, chosen at random.
            indices: Silence these neurons instead.
            seed: Seed of the choice; by default the agent's. A larger fraction includes a smaller one.
        """
        seed = self.config.seed if seed is None else seed
        lesion = create_lesion(self._get_network_runner("A lesion").network.controller, target, fraction, indices, seed)
        return self._instrumentation.add_lesion(lesion)

    def record(
        self,
        targets: str | Iterable[str] = (),
        episode_count: int = 20,
        *,
        is_learning: bool = False,
        deterministic: bool = False,
        seed: int | None = None,
        **options: Any,
    ) -> Recording:
        """Run the episodes that `evaluate` would, and return their observations, actions, rewards and `targets`.

        Args:
            targets: Attribute paths of Nodes, of populations, or of their `spike_times` or `voltage`;
                and keys of `state`.
            is_learning: Run the next episodes of training instead, even past the configuration's `max_steps`.
            options: `output`, `weight_interval`, `every_time_step` and `memory_limit`, as for `Recorder`.
        """
        check_count("episode_count", episode_count)
        last_episode = len(self.history) + episode_count
        if is_learning and (deterministic or seed is not None):
            raise ValueError("deterministic and seed have no effect with is_learning=True")
        if is_learning and last_episode > (self.config.max_episodes or last_episode):
            raise ValueError(f"episode_count={episode_count} would pass max_episodes={self.config.max_episodes}")
        recorder = self._create_recorder(targets, is_learning, options)
        recorder.check_size(episode_count, getattr(self.env.spec, "max_episode_steps", None))
        if is_learning:
            with self._instrumentation.record_training(recorder):
                self.train(UNLIMITED_STEPS, lambda episode: episode.number >= last_episode)
        else:
            with recorder.open_buffers():
                self._run_evaluation(episode_count, deterministic, seed, None, recorder)
        return recorder.recording

    def record_training(self, targets: str | Iterable[str] = (), **options: Any) -> AbstractContextManager[Recorder]:
        """Record the calls of `train` in a `with` block, after which its value has the attribute `recording`.

        The arguments are those of `record`.
        """
        return self._instrumentation.record_training(self._create_recorder(targets, True, options))

    def _create_recorder(self, targets: str | Iterable[str], is_learning: bool, options: Mapping[str, Any]) -> Recorder:
        runner = self._get_network_runner("A recording")
        metadata = {name: getattr(self.config, name) for name in ("env_id", "model", "seed")}
        metadata |= {"is_learning": is_learning, "observation_labels": get_observation_labels(self.env)}
        return Recorder(runner.network, runner.simulator.model, targets, metadata, **options)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a checkpoint atomically."""
        self._edit_guard.check_edits()
        checkpoint = Checkpoint(
            self._environment.get_stored_config().export_settings(),
            self._runner.driver.describe_spaces(),
            self._trainer.latest,
            self._trainer.boundary,
            self.history.columns,
            self.timing,
            self._runner.get_ensemble_seeds(),
            self.preprocessor.export_arrays(),
        )
        write_checkpoint(path, checkpoint)

    @classmethod
    def load(cls, path: str | PathLike[str], env: EnvironmentSource | None = None, **settings: Any) -> Self:
        """Return the agent of a checkpoint or of a run directory.

        Args:
            env: Replaces the stored id; required for a factory, and for a wrapped or modified instance.
            settings: Values that override the stored configuration, such as `backend`. By
                default the agent runs on the compiled simulator, on the CPU.
        """
        checkpoint = read_checkpoint(path)
        config = create_loaded_config(checkpoint, Path(path), env, settings)
        agent = cls(env, config=config, regressor_arrays=checkpoint.regressor)
        check_compatibility(checkpoint, path, agent.config, agent._runner)
        agent._trainer.load_checkpoint(checkpoint)
        span = agent._protocol.find_latest_span(agent._trainer)
        if replaced := sorted(span.env_kwargs.keys() & settings.get("env_kwargs", {}).keys()):
            raise ValueError(f"The latest phase of {path} replaces the env_kwargs {replaced}; also pass phases=[]")
        agent._enter_span(span)
        return agent

    def close(self) -> None:
        """Release the simulators and close the environment."""
        self._close_runners()
        self.env.close()

    def _close_runners(self) -> None:
        self._trainer.collect_spike_totals()
        for runner in {self._runner, self._trainer.runner}:
            runner.close()
        self._inference.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
