"""The episode loop of models that are stepped in Python."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from nengo_rl.backends.seeds import derive_seed
from nengo_rl.config import RunConfig
from nengo_rl.envs.driver import EnvironmentDriver
from nengo_rl.runtime.runner import Runner


def get_pong_metrics(info: Mapping[str, Any]) -> dict[str, float]:
    """Return the counts in the last `info` of a Pong game; nothing for other environments."""
    if "rally_lengths" not in info:
        return {}
    return {"hits": info["hits"], "misses": info["misses"], "rallies": len(info["rally_lengths"])}


class PythonRunner(Runner):
    """Sees the same episodes as the Nengo models with the same seed."""

    def __init__(self, env: gym.Env, config: RunConfig) -> None:
        self.driver = EnvironmentDriver(env, derive_seed(config.seed, "environment"))
        self.driver.is_episodic = True
        self.rng = np.random.default_rng(0)

    @abstractmethod
    def select_action(self) -> list[float]:
        """Return the action vector for `driver.output`."""

    def start_episode(self) -> None:
        """Called after each reset."""

    def observe_transition(self) -> None:
        """Called after each step."""

    def run_episode(self, max_steps: int, should_stop: Callable[[], Any]) -> None:
        driver = self.driver
        driver.is_paused, driver.step_limit = False, driver.step_count + max_steps
        if driver.needs_reset:
            self.rng = np.random.default_rng(derive_seed(driver.seed, driver.episode_index, "noise"))
            driver.advance([])
            self.start_episode()
        while not (driver.is_paused or should_stop()):
            driver.advance(self.select_action())
            self.observe_transition()

    def compute_action(self, observation: Any, seed: int) -> Any:
        self.rng = np.random.default_rng(seed)
        self.driver.set_output(observation)
        self.start_episode()
        return self.driver.actions.read(self.select_action())

    def compute_metrics(self) -> Mapping[str, float]:
        return get_pong_metrics(self.driver.info)
