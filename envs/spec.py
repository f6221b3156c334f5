"""What a controller knows of its task."""

from dataclasses import dataclass

import gymnasium as gym

from nengo_rl.envs.actions import ActionAdapter


@dataclass(frozen=True)
class ControllerSpec:
    """The sizes of a controller's ports, and the duration of an environment step.

    Attributes:
        dimensions: Number of continuous observation variables.
        symbol_counts: Number of values of each discrete observation variable.
        observation_space: The environment's observation space.
        action_space: The environment's action space.
        step_duration: Simulated seconds per environment step.
    """

    dimensions: int
    symbol_counts: tuple[int, ...]
    observation_space: gym.Space
    action_space: gym.Space
    step_duration: float

    @property
    def observation_size(self) -> int:
        """The size of the port `observation`."""
        return self.dimensions + len(self.symbol_counts)

    @property
    def action_size(self) -> int:
        """The size of the port `action`."""
        return ActionAdapter(self.action_space).size

    @property
    def action_counts(self) -> tuple[int, ...]:
        """The number of values of each discrete action variable; empty for continuous actions."""
        return ActionAdapter(self.action_space).counts
