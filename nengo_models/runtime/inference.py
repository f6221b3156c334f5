"""Running a model without learning."""

import signal
import time

import gymnasium as gym

from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.config import RunConfig
from nengo_rl.envs.driver import EnvironmentDriver
from nengo_rl.runtime.checkpoint import Snapshot
from nengo_rl.runtime.history import History
from nengo_rl.runtime.runner import Mode, Runner, create_runner

MAX_EVALUATION_STEPS = 200_000


class InferenceRunners:
    """Runners without plasticity, which are built on first use.

    Args:
        training_driver: The driver of the training runner, whose observation origin they share.
    """

    def __init__(self, env: gym.Env, config: RunConfig, training_driver: EnvironmentDriver) -> None:
        self._env, self._config, self._training_driver = env, config, training_driver
        self._runners: dict[tuple[Mode, bool], tuple[Runner, Snapshot]] = {}

    def get_runner(self, snapshot: Snapshot, is_deterministic: bool, is_compiled: bool = False) -> Runner:
        """Return a runner with the state of `snapshot`."""
        mode: Mode = "deterministic" if is_deterministic else "sample"
        runner, loaded_snapshot = self._runners.get((mode, is_compiled), (None, None))
        if runner is None:
            config = self._config.model_copy(update={"compile_environment": is_compiled})
            runner = create_runner(self._env, config, mode)
        if loaded_snapshot is not snapshot:
            runner.set_state(snapshot.state)
        self._runners[mode, is_compiled] = runner, snapshot
        runner.driver.origin = self._training_driver.origin
        runner.driver.is_centered = self._training_driver.is_centered
        return runner

    def close(self) -> None:
        for runner, _ in self._runners.values():
            runner.close()


def run_episodes(runner: Runner, env: gym.Env, seed: int, episode_count: int) -> History:
    """Run the first `episode_count` episodes of `seed`, each for at most MAX_EVALUATION_STEPS steps."""
    driver, history, start_time = runner.driver, History(), time.process_time()
    driver.env, driver.seed = env, seed
    for index in range(episode_count):
        driver.restart(index, driver.step_count if index else 0)
        with defer_signals(signal.SIGINT) as received:
            runner.run_episode(MAX_EVALUATION_STEPS, received.__len__)
        seconds = time.process_time() - start_time
        history.append(
            driver.step_count, driver.episode_return, driver.episode_length, seconds, runner.compute_metrics()
        )
    return history
