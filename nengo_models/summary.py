"""The contents of summary.json."""

import platform
from importlib.metadata import version
from typing import Any

from nengo_rl.agent import Agent
from nengo_rl.history import SOLVED_WINDOW

PACKAGES = ("nengo-rl", "nengo", "jax", "gymnasium", "numpy")


def create_summary(agent: Agent, status: str) -> dict[str, Any]:
    """Return the summary of a run whose `status` is "finished", "interrupted" or "failed"."""
    config, timing = agent.config, agent.timing
    recent_columns = {name: column[-SOLVED_WINDOW:] for name, column in agent.history.columns.items()}
    return {
        "env_id": config.env_id,
        "model": config.model,
        "seed": config.seed,
        "status": status,
        "steps": agent.step_count,
        "episodes": len(agent.history),
        "reward_threshold": agent.reward_threshold,
        "solved": agent.solved_at_step is not None,
        "solved_at_step": agent.solved_at_step,
        "mean_return": agent.history.mean_return,
        **agent.network.summarize_metrics(recent_columns),
        "cpu_seconds": round(timing["cpu_seconds"], 3),
        "steps_per_second": round(timing["loop_steps"] / (timing["loop_seconds"] or 1), 1),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    }
