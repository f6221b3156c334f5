# /// script
# requires-python = ">=3.14"
# dependencies = ["pygame-ce", "sbx-rl", "stable-baselines3", "ufal.pybox2d"]
# ///
"""Train one tuned peer until it solves a task, and print the result as JSON.

SBX requires an older JAX than nengo-rl, so `uv run --script` runs this in its own environment. Its argument
is a JSON object with the arguments of `run_trial`.
"""

import json
import runpy
import sys
import time
from importlib import import_module
from typing import Any

import gymnasium as gym
import torch
from peer_settings import CPU_TIMEOUT, TUNED_SETTINGS, create_peer


def run_trial(
    history_path: str,
    model: str,
    env_id: str,
    seed: int,
    best_steps: float = float("inf"),
    best_seconds: float = float("inf"),
) -> dict[str, Any]:
    """Train until solved, or until past both `best_steps` and `best_seconds`.

    The clock starts after the peer is constructed, and includes its compilation. An unsolved
    trial counts at CPU_TIMEOUT and its step budget. `history_path` is the source file of `History`,
    which has the solved criterion.
    """
    torch.set_num_threads(1)
    algorithm = model.removeprefix("sbx-")
    library = import_module("stable_baselines3" if algorithm == model else "sbx")
    settings = TUNED_SETTINGS[algorithm, env_id]
    peer = create_peer(getattr(library, algorithm.upper()), "MlpPolicy", env_id, settings, seed)
    threshold = gym.spec(env_id).reward_threshold
    history = runpy.run_path(history_path)["History"]()
    result = {"outcome": "unsolved", "steps": settings.schedule_steps, "cpu_seconds": CPU_TIMEOUT}
    start_time = time.process_time()

    def check_progress(local_variables: dict[str, Any], global_variables: Any) -> bool:
        seconds, steps = time.process_time() - start_time, peer.num_timesteps
        for info in local_variables["infos"]:
            if "episode" in info:
                history.append(steps, float(info["episode"]["r"]), int(info["episode"]["l"]), seconds, {})
                if threshold is not None and history.is_solved(threshold):
                    result.update(outcome="solved", steps=steps, cpu_seconds=seconds)
                    return False
        if steps > best_steps and seconds > best_seconds:
            result.update(outcome="censored", steps=steps, cpu_seconds=seconds)
            return False
        return seconds < CPU_TIMEOUT

    peer.learn(settings.schedule_steps, check_progress)
    return result


if __name__ == "__main__":
    print(json.dumps(run_trial(**json.loads(sys.argv[1]))))
