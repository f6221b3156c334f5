"""The steps and the CPU time that each model needs to reach the same return."""

from collections.abc import Iterator

import numpy as np

from nengo_rl.benchmarks.reports.report import Section, create_standard_sections
from nengo_rl.benchmarks.reports.results import Groups, Result
from nengo_rl.benchmarks.reports.tables import Row, compute_median, summarize_runs
from nengo_rl.runtime.episode_log import read_columns
from nengo_rl.runtime.history import SOLVED_WINDOW, compute_running_mean
from nengo_rl.runtime.run_directory import RunDirectory

# The best published returns of an agent without replay, after 1 million steps.
PUBLISHED_RETURNS = {"HalfCheetah-v5": 4500.0, "Walker2d-v5": 2500.0}
PEER_LABEL = "ppo"


def find_cost(result: Result, target: float) -> tuple[float, float]:
    """Return the steps and CPU seconds until the mean return of 20 episodes reached `target`; else infinity."""
    columns = read_columns(RunDirectory(result.path).episodes)
    means = compute_running_mean(np.array(columns.get("return", ()), float), SOLVED_WINDOW)
    for index in np.flatnonzero(means[SOLVED_WINDOW - 1 :] >= target)[:1] + SOLVED_WINDOW - 1:
        return float(columns["step"][index]), float(columns["seconds"][index])
    return np.inf, np.inf


def iterate_cost_rows(groups: Groups) -> Iterator[Row]:
    """The target is the published return, or the peer's median final return if that is lower."""
    for env_id in (env_id for env_id in groups if env_id in PUBLISHED_RETURNS):
        peer_return = summarize_runs(groups[env_id].get(PEER_LABEL, ()))["median_return"]
        target = min(PUBLISHED_RETURNS[env_id], np.inf if peer_return is None else peer_return)
        for label, results in groups[env_id].items():
            steps, seconds = zip(*(find_cost(result, target) for result in results), strict=True)
            yield {
                "environment": env_id,
                "label": label,
                "target_return": target,
                "runs": len(results),
                "runs_at_target": np.isfinite(steps).sum(),
                "median_steps": compute_median(steps),
                "median_cpu_seconds": compute_median(seconds),
            }


def create_locomotion_sections(groups: Groups) -> Iterator[Section]:
    yield "costs", list(iterate_cost_rows(groups))
    yield from create_standard_sections(groups)
