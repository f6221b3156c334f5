"""The random policy and the hand-written Pong policies."""

from collections.abc import Mapping

import gymnasium as gym
from numpy.typing import NDArray

from nengo_rl.benchmarks.baselines.python_runner import PythonRunner
from nengo_rl.config import FixedPolicyConfig
from nengo_rl.envs.pong.env import PongEnv
from nengo_rl.envs.pong.policies import extrapolate_ball, follow_ball, foresee_arrival
from nengo_rl.runtime.runner import Mode

PONG_POLICIES = {"follower": follow_ball, "extrapolator": extrapolate_ball, "oracle": foresee_arrival}


class FixedPolicyRunner(PythonRunner):
    def __init__(self, env: gym.Env, config: FixedPolicyConfig, mode: Mode) -> None:
        super().__init__(env, config)
        self._policy = PONG_POLICIES.get(config.model)
        if self._policy and not isinstance(env.unwrapped, PongEnv):
            raise ValueError(f"The model {config.model!r} plays only the nengo_rl/Pong tasks, got {config.env_id}")

    def get_state(self) -> dict[str, NDArray]:
        return {}

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        """Do nothing: these policies have no state."""

    def select_action(self) -> list[float]:
        driver = self.driver
        if self._policy:
            return [self._policy(driver.env, driver.output)]
        if driver.actions.counts:
            return [int(self.rng.random() * count) for count in driver.actions.counts]
        return self.rng.uniform(-1, 1, driver.actions.size).tolist()
