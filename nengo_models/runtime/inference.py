"""Running a model without learning."""

import itertools
import signal
import threading
import time
from typing import Any

import gymnasium as gym

from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.driver import convert_reward
from nengo_rl.runtime.checkpoint import Snapshot
from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.history import History
from nengo_rl.runtime.logged_info import add_logged_info
from nengo_rl.runtime.network_runner import NO_INSTRUMENTS, Instruments, create_runner
from nengo_rl.runtime.runner import Runner

MAX_EVALUATION_STEPS = 200_000


class Inference:
    """Evaluates and predicts with frozen copies of the model, which are built on first use. It is thread-safe."""

    def __init__(self, environment: AgentEnvironment) -> None:
        self._environment, self._lock = environment, threading.RLock()
        self._runners: dict[tuple[str, bool], tuple[Runner, Snapshot, Instruments]] = {}
        self._predicting_runner: Runner | None = None
        self._prediction_indices = itertools.count()

    def _get_runner(self, purpose: str, snapshot: Snapshot, is_deterministic: bool, instruments: Instruments) -> Runner:
        """Each purpose has its own runner, so that an evaluation does not end the episode of `predict_action`."""
        key = purpose if instruments == NO_INSTRUMENTS else f"instrumented {purpose}", is_deterministic
        if key in self._runners and self._runners[key][2] != instruments:
            self._runners.pop(key)[0].close()
        runner, loaded_snapshot, _ = self._runners.get(key, (None, None, None))
        if runner is None:
            mode: Any = "deterministic" if is_deterministic else "sample"
            runner = create_runner(
                self._environment, mode, is_compiled=purpose == "compiled evaluation", instruments=instruments
            )
        if loaded_snapshot is not snapshot or snapshot.origin is None:
            runner.load_model(snapshot)
        self._runners[key] = runner, snapshot, instruments
        return runner

    def run_episodes(
        self,
        snapshot: Snapshot,
        episode_count: int,
        is_deterministic: bool,
        seed: int,
        env: gym.Env | None,
        instruments: Instruments,
    ) -> History:
        """Run the first `episode_count` episodes of `seed`, each for at most MAX_EVALUATION_STEPS steps."""
        is_compiled = self._environment.config.compile_environment and env is None
        with self._lock, self._environment.open_evaluation(env) as evaluation_env:
            runner = self._get_runner(
                "compiled evaluation" if is_compiled else "evaluation", snapshot, is_deterministic, instruments
            )
            driver, history, start_time = runner.driver, History(), time.process_time()
            driver.set_environment(evaluation_env, seed)
            for index in range(episode_count):
                driver.restart(index, driver.step_count if index else 0)
                with defer_signals(signal.SIGINT) as has_signal:
                    runner.run_steps(MAX_EVALUATION_STEPS, has_signal)
                totals = driver.step_count, driver.episode_return, driver.episode_length
                metrics = add_logged_info(runner.compute_metrics(), self._environment.config.logged_info, driver.info)
                history.append(*totals, time.process_time() - start_time, metrics)
            return history

    def predict_action(
        self,
        snapshot: Snapshot,
        observation: Any,
        is_deterministic: bool,
        is_episode_start: bool,
        reward: float,
        action_mask: Any,
        instruments: Instruments,
    ) -> Any:
        with self._lock:
            runner = self._get_runner("prediction", snapshot, is_deterministic, instruments)
            is_continuing = not is_episode_start and self._predicting_runner is not None
            if is_continuing and runner is not self._predicting_runner:
                raise ValueError("Lesions and deterministic cannot change within an episode; pass episode_start=True")
            if reward and not is_continuing:
                raise ValueError(f"reward={reward} needs episode_start=False, and an earlier call in the episode")
            driver, feedback = runner.driver, (convert_reward(reward), 0.0, float(is_continuing))
            driver.is_external = True
            driver.set_output(observation, {"action_mask": action_mask}, feedback)
            if not is_continuing:
                run_seed = self._environment.config.seed
                runner.reset_transient_state(
                    0 if is_deterministic else derive_seed(run_seed, "prediction", next(self._prediction_indices))
                )
            self._predicting_runner = runner
            return driver.actions.read_action(runner.compute_action())

    def close(self) -> None:
        for runner, _, _ in self._runners.values():
            runner.close()
