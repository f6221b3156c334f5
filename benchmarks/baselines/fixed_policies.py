"""The random policy and the hand-written Pong policies."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from numpy.typing import NDArray

from nengo_rl.benchmarks.baselines.python_runner import PythonRunner
from nengo_rl.envs.pong.env import PongEnv
from nengo_rl.envs.pong.policies import extrapolate_ball, follow_ball, target_true_arrival
from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.network import Mode


class FixedPolicy(PythonRunner):
    def get_state(self) -> dict[str, NDArray]:
        return {}

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        """Do nothing: these policies have no state."""


class RandomPolicy(FixedPolicy):
    def select_action(self) -> list[float]:
        if self.driver.actions.counts:
            return [allowed[int(self.rng.random() * len(allowed))] for allowed in self.get_allowed_actions()]
        return self.rng.uniform(-1, 1, self.driver.actions.size).tolist()


class PongPolicy(FixedPolicy):
    policy: ClassVar[Callable[..., int]]

    def __init__(self, environment: AgentEnvironment, mode: Mode) -> None:
        super().__init__(environment, mode)
        if not isinstance(environment.env.unwrapped, PongEnv):
            config = environment.config
            raise ValueError(f"The model {config.model!r} plays only the nengo_rl/Pong tasks, got {config.env_id}")

    def select_action(self) -> list[float]:
        return [type(self).policy(self.driver.env, self.driver.output)]


class Follower(PongPolicy):
    policy = follow_ball


class Extrapolator(PongPolicy):
    policy = extrapolate_ball


class Oracle(PongPolicy):
    policy = target_true_arrival
