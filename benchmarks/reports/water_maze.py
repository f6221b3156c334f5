"""The trials that each seed needs to reach the water maze's criterion, and its performance in the other phases."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.measures import Measure
from nengo_rl.benchmarks.reports.phases import read_phase_values
from nengo_rl.benchmarks.reports.report import Section
from nengo_rl.benchmarks.reports.results import Groups, Result
from nengo_rl.benchmarks.reports.tables import Row, compute_median

CRITERION_TRIALS, CRITERION_RATIO = 10, 2.0
LEARNING_PHASES = ("acquisition", "reversal")


def find_criterion_trial(latencies: NDArray, shortest_latencies: NDArray) -> int | None:
    """Return the number of the first trial that ends 10 whose mean latency is at most twice their mean shortest."""
    for stop in range(CRITERION_TRIALS, len(latencies) + 1):
        window = slice(stop - CRITERION_TRIALS, stop)
        if latencies[window].sum() <= CRITERION_RATIO * shortest_latencies[window].sum():
            return stop
    return None


def summarize_seed(result: Result) -> Row:
    latencies, shortest, fractions = (
        read_phase_values(result, Measure(name)) for name in ("latency", "shortest_latency", "target_quadrant_fraction")
    )
    row: Row = {f"{name}_trials": find_criterion_trial(latencies[name], shortest[name]) for name in LEARNING_PHASES}
    row |= {f"{name}_latency_ratio": latencies[name].mean() / shortest[name].mean() for name in latencies}
    return row | {"probe_quadrant_fraction": fractions["probe"].mean()}


def summarize_seeds(rows: Sequence[Row]) -> Row:
    """A seed that misses the criterion counts as needing infinitely many trials."""
    summary: Row = {"seeds": len(rows)}
    for name in LEARNING_PHASES:
        trials = [row[f"{name}_trials"] or np.inf for row in rows]
        summary[f"{name}_seeds_at_criterion"] = np.isfinite(trials).sum()
        summary[f"{name}_median_trials"] = compute_median(trials)
    return summary | {key: np.mean([row[key] for row in rows]) for key in rows[0] if not key.endswith("_trials")}


def create_water_maze_sections(groups: Groups) -> Iterator[Section]:
    (labels,) = groups.values()
    rows = {label: [summarize_seed(result) for result in results] for label, results in labels.items()}
    yield "criterion", [{"label": label} | summarize_seeds(rows[label]) for label in labels]
    yield (
        "seeds",
        [
            {"label": label, "seed": result.summary["seed"]} | row
            for label, results in labels.items()
            for result, row in zip(results, rows[label], strict=True)
        ],
    )
