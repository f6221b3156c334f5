"""Stable-Baselines3 agents as runners."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.extras import require_extra
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.benchmarks.baselines.peer_settings import DEFAULT_SETTINGS, TUNED_SETTINGS, PeerSettings, create_peer
from nengo_rl.benchmarks.baselines.python_runner import PythonRunner, get_pong_metrics
from nengo_rl.envs.layers import step_with_task_reward
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.network import Mode
from nengo_rl.runtime.runner import EpisodeResult


class PeerEnvironment(gym.Wrapper):
    """Flattens observations that are not a Box, and appends each episode's result to `episodes`."""

    def __init__(self, env: gym.Env, episodes: list[EpisodeResult]) -> None:
        is_box = isinstance(env.observation_space, gym.spaces.Box)
        super().__init__(env if is_box else gym.wrappers.FlattenObservation(env))
        self._episodes, self._return, self._length = episodes, 0.0, 0

    def step(self, action: Any) -> Any:
        result, reward = step_with_task_reward(self.env, action)
        self._return, self._length = self._return + float(reward), self._length + 1
        if result[2] or result[3]:
            self._episodes.append(EpisodeResult(self._return, self._length, get_pong_metrics(result[4])))
            self._return, self._length = 0.0, 0
        return result


class Peer(PythonRunner):
    """Runs on one thread. `learn` is a coroutine, which yields to `Agent`'s loop from its callback.

    The state is the policy and the observation statistics. That suffices for evaluation, but not to resume.
    """

    algorithm: ClassVar[str]
    policy: ClassVar[str | None] = None  # module:Class; by default the algorithm's MlpPolicy.

    @classmethod
    def check_config(cls, config: RunConfig) -> None:
        for name in (name for name in ("phases", "logged_info") if getattr(config, name)):
            raise ValueError(f"model={config.model!r} steps its own environments, so it does not support {name}")

    def __init__(self, environment: AgentEnvironment, mode: Mode) -> None:
        require_extra("sb3_contrib", "peers", option="--group")
        import torch
        from greenlet import greenlet

        torch.set_num_threads(1)
        super().__init__(environment, mode)
        config = environment.config
        settings = TUNED_SETTINGS.get((config.model, config.env_id or ""), DEFAULT_SETTINGS.get(config.model))
        settings = settings or PeerSettings({})
        self._episodes: list[EpisodeResult] = []
        envs = [environment.env, *(environment.create_copy() for _ in range(settings.env_count - 1))]
        if environment.env in envs[1:]:
            raise ValueError(f"{config.model} needs {settings.env_count} environments; pass an id, not an instance")
        self._peer = create_peer(
            pkgutil.resolve_name(self.algorithm),
            pkgutil.resolve_name(self.policy) if self.policy else "MlpPolicy",
            lambda: PeerEnvironment(envs.pop(0), self._episodes),
            settings,
            derive_seed(config.seed),
        )
        self._statistics = self._peer.env.obs_rms if settings.is_normalized else None
        self._schedule_steps, self._is_restored = settings.schedule_steps or config.max_steps, False
        self._learning = greenlet(self._learn_indefinitely)

    def _learn_indefinitely(self) -> None:
        while True:
            self._peer.learn(max(self._schedule_steps, 1), self._yield_control, reset_num_timesteps=False)

    def _yield_control(self, local_variables: Any, global_variables: Any) -> bool:
        if self._episodes or self.step_count >= self._step_limit or self._should_stop():
            self._learning.parent.switch()
        return True

    @property
    def step_count(self) -> int:
        return self._peer.num_timesteps if self.mode == "train" else super().step_count

    def run_steps(self, max_steps: int, should_stop: Callable[[], Any]) -> list[EpisodeResult]:
        if self.mode != "train":
            return super().run_steps(max_steps, should_stop)
        if self._is_restored:
            raise ValueError("A Stable-Baselines3 peer cannot resume; train it from the start")
        self._step_limit, self._should_stop = self.step_count + max_steps, should_stop
        self._learning.switch()
        episodes, self._episodes[:] = self._episodes[:], []
        return episodes

    def get_state(self) -> dict[str, NDArray]:
        state = {name: tensor.numpy().copy() for name, tensor in self._peer.policy.state_dict().items()}
        if hasattr(self._peer, "exploration_rate"):
            state["exploration_rate"] = np.array(self._peer.exploration_rate)
        if self._statistics:
            state |= {"observation_mean": self._statistics.mean, "observation_variance": self._statistics.var}
        return state

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        for name, tensor in self._peer.policy.state_dict().items():
            tensor.numpy()[...] = state[name]
        if self._statistics:
            self._statistics.mean, self._statistics.var = state["observation_mean"], state["observation_variance"]
        if "exploration_rate" in state:
            self._peer.exploration_rate = float(state["exploration_rate"])
        self._is_restored = True

    def reset_transient_state(self, seed: int) -> None:
        self._peer.set_random_seed(seed)
        self._memory = None

    def select_action(self) -> list[float]:
        space, actions, observation = self.driver.env.observation_space, self.driver.actions, self.driver.observation
        observation = observation if isinstance(space, gym.spaces.Box) else gym.spaces.flatten(space, observation)
        action, self._memory = self._peer.predict(
            self._peer.env.normalize_obs(observation) if self._statistics else np.asarray(observation),
            self._memory,
            deterministic=self.mode == "deterministic",
        )
        if not actions.counts:
            action = 2 * (action - actions.space.low) / (actions.space.high - actions.space.low) - 1
        return np.ravel(action).astype(float).tolist()

    def close(self) -> None:
        self._peer.env.close()


class PPO(Peer):
    algorithm = "stable_baselines3:PPO"


class DQN(Peer):
    algorithm = "stable_baselines3:DQN"


class QRDQN(Peer):
    algorithm = "sb3_contrib:QRDQN"


class RecurrentPPO(Peer):
    algorithm = "sb3_contrib:RecurrentPPO"
    policy = "nengo_rl.benchmarks.baselines.lstm_policy:SequenceLstmPolicy"
