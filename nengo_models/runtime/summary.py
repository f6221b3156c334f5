"""The contents of summary.json."""

import platform
from importlib.metadata import version
from typing import Any

from nengo_rl.runtime.history import SOLVED_WINDOW, History
from nengo_rl.stqn.measures import summarize_measures

PACKAGES = ("nengo-rl", "nengo", "jax", "gymnasium", "numpy")


def summarize_metrics(history: History, episode_count: int) -> dict[str, float | None]:
    """Return the Pong measures of the last `episode_count` episodes, if `history` has them."""
    columns = {name: column[-episode_count:] for name, column in history.columns.items()}
    return summarize_measures(columns) if "rallies" in columns else {}


def summarize_evaluation(history: History) -> dict[str, Any]:
    returns = history.returns
    statistics = {"episodes": len(returns), "mean_return": returns.mean(), "standard_deviation": returns.std()}
    return statistics | summarize_metrics(history, len(history)) | {"returns": returns.tolist()}


def create_summary(agent: Any, status: str) -> dict[str, Any]:
    """Return the summary of an Agent or a peer. `status` is "finished", "interrupted" or "failed"."""
    config, timing = agent.config, agent.timing
    return {
        "env_id": config.env_id,
        "model": config.model,
        "encoder": getattr(config, "encoder", None),
        "preset": config.preset,
        "seed": config.seed,
        "status": status,
        "steps": agent.step_count,
        "episodes": len(agent.history),
        "reward_threshold": agent.reward_threshold,
        "solved": agent.solved_at_step is not None,
        "solved_at_step": agent.solved_at_step,
        "mean_return": agent.history.mean_return,
        **summarize_metrics(agent.history, SOLVED_WINDOW),
        **({"regressor": agent.regressor.report} if getattr(agent, "regressor", None) else {}),
        "cpu_seconds": round(timing["cpu_seconds"], 3),
        "steps_per_second": round(timing["loop_steps"] / (timing["loop_seconds"] or 1), 1),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    }
