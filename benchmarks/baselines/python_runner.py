"""The base of models that are stepped in Python."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.driver import EnvironmentDriver
from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.network import Mode
from nengo_rl.runtime.runner import Runner
from nengo_rl.stqn.measures import summarize_measures


def get_pong_metrics(info: Mapping[str, Any]) -> dict[str, float]:
    """Return the counts in the last `info` of a Pong game; nothing for other environments."""
    if "rally_lengths" not in info:
        return {}
    return {"hits": info["hits"], "misses": info["misses"], "rallies": len(info["rally_lengths"])}


class PythonRunner(Runner):
    """Sees the same episodes as the Nengo models with the same seed."""

    image_encoders: tuple[str, ...] = ()
    summarize_metrics = staticmethod(summarize_measures)

    def __init__(self, environment: AgentEnvironment, mode: Mode) -> None:
        super().__init__(EnvironmentDriver(environment.env, derive_seed(environment.config.seed, "environment")))
        self.mode = mode

    @abstractmethod
    def select_action(self) -> list[float]:
        """Return the action vector for `driver.output`."""

    def observe_output(self) -> None:
        """Called with each new `driver.output`."""

    def get_allowed_actions(self) -> list[Sequence[int]]:
        """Return the values of each discrete action variable that the action mask allows."""
        mask = iter(self.driver.output[self.driver.feedback_slice.stop :])
        return [[x for x in range(count) if next(mask)] or range(count) for count in self.driver.actions.counts]

    def reset_transient_state(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def step_driver(self, max_steps: int, should_stop: Callable[[], Any]) -> None:
        driver = self.driver
        while not (driver.is_paused or should_stop()):
            driver.apply_action([] if driver.needs_reset else self.select_action())
            self.observe_output()

    def compute_action(self) -> list[float]:
        self.observe_output()
        return self.select_action()

    def compute_metrics(self) -> Mapping[str, float]:
        return get_pong_metrics(self.driver.info)
