"""The interface between `Agent` and a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.driver import EnvironmentDriver
from nengo_rl.envs.layers import create_state_reader, write_state
from nengo_rl.runtime.checkpoint import Snapshot
from nengo_rl.runtime.model import Model


class EpisodeResult(NamedTuple):
    episode_return: float
    length: int
    metrics: Mapping[str, float]


class Runner(Model, ABC):
    """Runs a model one episode at a time. An episode depends only on the state and its index.

    A model that is not a Nengo network is a subclass with the constructor
    `(environment, mode, **settings)`. In the modes other than "train" it does not learn.

    Attributes:
        driver: Steps the environment, and pauses at the end of each episode.
    """

    ignored_settings: ClassVar[tuple[str, ...]] = ("backend", "device", "compile_environment", "step_duration", "dt")
    network: Any = None

    def __init__(self, driver: EnvironmentDriver) -> None:
        self.driver, driver.is_episodic = driver, True
        self._read_environment_state, self._initial_origin = create_state_reader(driver.env), driver.origin

    @abstractmethod
    def get_state(self) -> dict[str, NDArray]:
        """Return the arrays that persist between episodes. Later steps do not modify them."""

    @abstractmethod
    def set_state(self, state: Mapping[str, NDArray]) -> None: ...

    @abstractmethod
    def reset_transient_state(self, seed: int) -> None:
        """Prepare for an episode whose noise derives from `seed`."""

    @abstractmethod
    def step_driver(self, max_steps: int, should_stop: Callable[[], Any]) -> None:
        """Run until the driver pauses, which is after `max_steps` steps at the latest, or until `should_stop()`."""

    @abstractmethod
    def compute_action(self) -> list[float]:
        """Return the action vector for the output of the driver, which is external."""

    @property
    def step_count(self) -> int:
        return self.driver.step_count

    def run_steps(self, max_steps: int, should_stop: Callable[[], Any]) -> list[EpisodeResult]:
        """Run to the end of an episode, for at most `max_steps` steps, or until `should_stop()`.

        Return the episodes that were completed.
        """
        driver = self.driver
        if driver.needs_reset:
            self.reset_transient_state(derive_seed(driver.seed, driver.episode_index, "noise"))
        driver.is_paused, driver.step_limit = False, driver.step_count + max_steps
        self.step_driver(max_steps, should_stop)
        if not driver.returns:
            return []
        return [EpisodeResult(driver.returns.pop(), driver.lengths.pop(), self.compute_metrics())]

    def create_snapshot(self) -> Snapshot:
        origin = self.driver.origin
        environment = self._read_environment_state() | ({} if origin is None else {"origin": np.array(origin)})
        return Snapshot(self.get_state(), self.step_count, environment)

    def load_model(self, snapshot: Snapshot) -> None:
        """Set the learned state and the observation origin, and leave the environment as it is."""
        self.driver.origin = self._initial_origin if snapshot.origin is None else snapshot.origin
        self.set_state(snapshot.state)

    def restore_snapshot(self, snapshot: Snapshot, episode_index: int) -> None:
        """Return to `snapshot`, with episode `episode_index` as the next one."""
        self.load_model(snapshot)
        write_state(self.driver.env, snapshot.environment)
        self.driver.restart(episode_index, snapshot.step_count)

    def compute_metrics(self) -> Mapping[str, float]:
        """Return measurements of the episode that has just ended."""
        return {}

    def collect_spike_totals(self) -> Mapping[str, float]:
        """Return "spikes" and "synaptic_operations" since the last call, or nothing for a model without spikes."""
        return {}

    def get_ensemble_seeds(self) -> dict[str, int]:
        """Return the seeds of the tuning curves that the state depends on, by path."""
        return {}

    def compile(self) -> None:
        """Do the work that would otherwise delay the first step."""

    def close(self) -> None:
        """Release the simulator."""
