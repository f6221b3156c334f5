"""Trials of the comparison. Each runs alone in a new process, and is stored as a JSON file."""

import json
import multiprocessing
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import nengo_rl.actor_critic.controller
import nengo_rl.runtime.agent  # Imports are not timed, for the peers either.
from nengo_rl.benchmarks import baselines
from nengo_rl.benchmarks.baselines.peer_settings import CPU_TIMEOUT
from nengo_rl.runtime import history
from nengo_rl.runtime.files import write_atomic

type Trial = dict[str, Any]

STABILITY_FACTOR = 5


def train_agent(env_id: str, seed: int, cache_directory: Path | None) -> Trial:
    """Train until solved. Without a cache, go on to STABILITY_FACTOR times as many steps."""
    os.environ["NENGO_RL_CACHE_DIR"] = str(cache_directory or "")
    with nengo_rl.Agent(env_id, seed=seed, stop_when_solved=True) as agent:
        agent.train()
        trial = {"outcome": "solved", "steps": agent.step_count, "cpu_seconds": agent.timing["cpu_seconds"]}
        if agent.solved_at_step is None:
            trial |= {"outcome": "unsolved", "cpu_seconds": CPU_TIMEOUT}
        if cache_directory is None:
            trial["final_return"] = agent.train((STABILITY_FACTOR - 1) * agent.step_count).mean_return
        return trial


def run_agent_trial(env_id: str, seed: int, cache_directory: Path | None) -> Trial:
    """Time the agent without a compilation cache, or with one that an earlier process has filled."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        if cache_directory and not cache_directory.exists():
            pool.submit(train_agent, env_id, 0, cache_directory).result()
        return pool.submit(train_agent, env_id, seed, cache_directory).result()


def run_peer_trial(**arguments: Any) -> Trial:
    """Run `peer_trial.run_trial(**arguments)` in the script's own environment."""
    script = Path(baselines.__file__).with_name("peer_trial.py").resolve()
    arguments["history_path"] = history.__file__
    command = [os.environ.get("UV", "uv"), "run", "--quiet", "--script", str(script), json.dumps(arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def load_trial(path: Path, run_trial: Callable[[], Trial]) -> Trial:
    """Return the trial stored at `path`, after running and storing it if there is none."""
    if not path.exists():
        write_atomic(path, json.dumps(run_trial()))
    return json.loads(path.read_bytes())
