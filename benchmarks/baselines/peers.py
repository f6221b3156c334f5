"""Stable-Baselines3 agents, with the part of the Agent interface that a run directory needs."""

import time
from collections.abc import Callable
from os import PathLike
from typing import Any, NoReturn, Self

import gymnasium as gym

from nengo_rl.backends.extras import require_extra
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.benchmarks.baselines.peer_settings import DEFAULT_SETTINGS, TUNED_SETTINGS, PeerSettings, create_peer
from nengo_rl.benchmarks.baselines.python_runner import get_pong_metrics
from nengo_rl.config import PeerConfig, RunConfig
from nengo_rl.envs.factory import create_environment
from nengo_rl.runtime.agent import PROGRESS_INTERVAL, get_reward_threshold
from nengo_rl.runtime.checkpoint import Checkpoint, Snapshot, write_checkpoint
from nengo_rl.runtime.history import Episode, History


def refuse_runner(env: gym.Env, config: RunConfig, mode: str) -> NoReturn:
    raise ValueError(
        f"The peer {config.model!r} can only be trained from the start, with 'nengo-rl train' or 'nengo-rl benchmark'"
    )


class PeerAgent:
    """PPO, DQN, QR-DQN or recurrent PPO on one thread. Its checkpoint holds the policy's weights."""

    def __init__(self, config: PeerConfig) -> None:
        require_extra("sb3_contrib", "peers", option="--group")
        import sb3_contrib
        import stable_baselines3 as sb3
        import torch

        torch.set_num_threads(1)
        self.config, self.history = config, History()
        self.solved_at_step: int | None = None
        default_settings = DEFAULT_SETTINGS.get(config.model, PeerSettings({}))
        self._settings = settings = TUNED_SETTINGS.get((config.model, config.env_id or ""), default_settings)
        algorithms = {
            "ppo": sb3.PPO,
            "dqn": sb3.DQN,
            "qr-dqn": sb3_contrib.QRDQN,
            "recurrent-ppo": sb3_contrib.RecurrentPPO,
        }
        policy = "MlpLstmPolicy" if config.model == "recurrent-ppo" else "MlpPolicy"
        seed, self._start_time = derive_seed(config.seed), time.process_time()
        self._model = create_peer(algorithms[config.model], policy, self._create_environment, settings, seed)
        self._env = self._model.env
        self.reward_threshold = get_reward_threshold(config, self._env.envs[0])
        self.timing = {"cpu_seconds": 0.0, "loop_seconds": 0.0, "loop_steps": 0.0}

    def _create_environment(self) -> gym.Env:
        env = create_environment(self.config.env_id or "", self.config.env_kwargs, self.config.wrapper_pairs)
        return env if isinstance(env.observation_space, gym.spaces.Box) else gym.wrappers.FlattenObservation(env)

    @property
    def step_count(self) -> int:
        return self._model.num_timesteps

    def train(self, callback: Callable[[Episode], Any] | None, on_progress: Callable[[], Any]) -> None:
        config, history = self.config, self.history
        start_time = progress_time = time.perf_counter()

        def record_step(local_variables: dict[str, Any], global_variables: Any) -> bool:
            """Return whether training continues."""
            nonlocal progress_time
            seconds, now = time.process_time() - self._start_time, time.perf_counter()
            self.timing = {"cpu_seconds": seconds, "loop_seconds": now - start_time, "loop_steps": self.step_count}
            for info in local_variables["infos"]:
                if "episode" in info:
                    history.append(
                        self.step_count,
                        float(info["episode"]["r"]),
                        int(info["episode"]["l"]),
                        seconds,
                        get_pong_metrics(info),
                    )
                    if (
                        self.solved_at_step is None
                        and self.reward_threshold is not None
                        and history.is_solved(self.reward_threshold)
                    ):
                        self.solved_at_step = self.step_count
                    if callback:
                        callback(history[-1])
            if now - progress_time > PROGRESS_INTERVAL:
                progress_time = now
                if on_progress():
                    return False
            is_within_budget = self.step_count < config.max_steps and (
                config.max_episodes is None or len(history) < config.max_episodes
            )
            return is_within_budget and not (config.stop_when_solved and self.solved_at_step)

        if config.max_steps:
            self._model.learn(self._settings.schedule_steps or config.max_steps, record_step)

    def run_evaluation(self, episode_count: int) -> History:
        history, step_count = History(), 0
        normalize = self._env.normalize_obs if self._settings.is_normalized else lambda observation: observation
        with self._create_environment() as env:
            for index in range(episode_count):
                observation, info = env.reset(seed=derive_seed(self.config.seed, "evaluation", index))
                state, rewards, is_done = None, [], False
                while not is_done:
                    action, state = self._model.predict(normalize(observation), state)
                    observation, reward, is_terminal, is_truncated, info = env.step(action[()])
                    rewards.append(float(reward))
                    is_done = is_terminal or is_truncated
                step_count += len(rewards)
                history.append(step_count, sum(rewards), len(rewards), 0.0, get_pong_metrics(info))
        return history

    def save(self, path: str | PathLike[str]) -> None:
        snapshot = Snapshot(
            {name: tensor.numpy() for name, tensor in self._model.policy.state_dict().items()}, self.step_count
        )
        write_checkpoint(
            path,
            Checkpoint(
                self.config.model_dump(mode="json"), "", snapshot, snapshot, self.history.columns, None, self.timing
            ),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._env.close()
