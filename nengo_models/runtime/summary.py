"""The contents of summary.json."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.history import SOLVED_WINDOW, History

PACKAGES = ("nengo-rl", "nengo", "jax", "gymnasium", "numpy")


def summarize_metrics(config: RunConfig, history: History, episode_count: int) -> Mapping[str, float | None]:
    """Return the model's own measures of the last `episode_count` episodes."""
    columns = {name: column[-episode_count:] for name, column in history.columns.items()}
    return config.model_type.summarize_metrics(columns)


def summarize_evaluation(config: RunConfig, history: History) -> dict[str, Any]:
    returns = history.returns
    statistics = {"episodes": len(returns), "mean_return": returns.mean(), "standard_deviation": returns.std()}
    return {**statistics, **summarize_metrics(config, history, len(history)), "returns": returns.tolist()}


def summarize_spikes(totals: Mapping[str, float]) -> dict[str, float | None]:
    """Return the means per environment step, which are None for a model without spiking neurons."""
    step_count = totals.get("counted_steps")
    names = ("spikes", "synaptic_operations")
    return {f"{name}_per_step": round(totals[name] / step_count, 3) if step_count else None for name in names}


def create_summary(agent: Agent, status: str) -> dict[str, Any]:
    """Return the summary of a run whose status is `status`."""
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
        **summarize_metrics(config, agent.history, SOLVED_WINDOW),
        **agent.preprocessor.create_summary(),
        **summarize_spikes(timing),
        "cpu_seconds": round(timing["cpu_seconds"], 3),
        "steps_per_second": round(timing["loop_steps"] / (timing["loop_seconds"] or 1), 1),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    }
