"""The interface between `Agent` and a model."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import gymnasium as gym
from numpy.typing import NDArray

from nengo_rl.config import RunConfig
from nengo_rl.envs.driver import EnvironmentDriver

type Mode = Literal["train", "sample", "deterministic"]


class Runner(ABC):
    """Runs a model one episode at a time. An episode depends only on the state and its index.

    Attributes:
        driver: Steps the environment, and pauses at the end of each episode.
    """

    driver: EnvironmentDriver

    @abstractmethod
    def get_state(self) -> dict[str, NDArray]:
        """Return the arrays that persist between episodes. Later steps do not modify them."""

    @abstractmethod
    def set_state(self, state: Mapping[str, NDArray]) -> None: ...

    @abstractmethod
    def run_episode(self, max_steps: int, should_stop: Callable[[], Any]) -> None:
        """Run to the end of the episode, for at most `max_steps` steps, or until `should_stop()`."""

    @abstractmethod
    def compute_action(self, observation: Any, seed: int) -> Any:
        """Return the action for one observation, without stepping the environment."""

    def compute_metrics(self) -> Mapping[str, float]:
        """Return measurements of the episode that has just ended."""
        return {}

    def compile(self) -> None:  # noqa: B027
        """Do the work that would otherwise delay the first step."""

    def close(self) -> None:  # noqa: B027
        """Release the simulator."""


def create_runner(env: gym.Env, config: RunConfig, mode: Mode) -> Runner:
    """Return the runner of `config`. In the modes other than "train" it does not learn."""
    return pkgutil.resolve_name(config.runner_entry_point)(env, config, mode)
