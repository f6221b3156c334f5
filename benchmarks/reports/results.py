"""Loading of run directories, grouped by environment, label and settings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.measures import Measure, PhaseMean
from nengo_rl.benchmarks.stored_settings import (
    FlatSettings,
    find_differences,
    flatten_stored_config,
    format_settings,
)
from nengo_rl.runtime.config_files import read_toml
from nengo_rl.runtime.episode_log import read_columns
from nengo_rl.runtime.history import compute_running_mean
from nengo_rl.runtime.run_directory import RunDirectory

# The settings in which the runs of one condition can differ.
POOLED_SETTINGS = ("seed", "checkpoint_interval", "tensorboard")
IDENTITY_KEYS = ("env_id", "model", "encoder", "preset", "seed")
RUNNING_MEAN_WINDOW = 100  # Episodes, as in the thesis.
MAX_CURVE_POINTS = 400


class Result(NamedTuple):
    """One run.

    Attributes:
        settings: Those that define its condition.
        curve: The columns episode, step, CPU seconds and running mean return.
        column_names: Those of episodes.csv.
        means: The report's measure, by the name of the phase.
    """

    path: Path
    summary: dict[str, Any]
    settings: FlatSettings
    curve: NDArray
    column_names: list[str]
    means: dict[str, PhaseMean]


type Groups = dict[str, dict[str, list[Result]]]  # Environment id -> label -> runs


def compute_curve(columns: Mapping[str, Sequence[str]]) -> NDArray:
    if not columns:
        return np.zeros((0, 4))
    episode, step, seconds, returns = (
        np.array(columns[name], float) for name in ("episode", "step", "seconds", "return")
    )
    indices = np.unique(np.linspace(0, len(episode) - 1, MAX_CURVE_POINTS).round().astype(int))
    return np.column_stack([episode, step, seconds, compute_running_mean(returns, RUNNING_MEAN_WINDOW)])[indices]


def get_label(summary: dict[str, Any]) -> str:
    preset = summary.get("preset") if summary.get("preset") != "default" else None
    return summary.get("label") or " ".join(filter(None, (summary["model"], summary.get("encoder"), preset)))


def find_runs(directory: Path) -> list[RunDirectory]:
    """Return the directories with a summary, and those that a killed run left without one."""
    paths = {path.parent for path in directory.rglob("summary.json")}
    paths |= {path.parent for path in directory.rglob("episodes.csv") if path.with_name("config.toml").exists()}
    return [RunDirectory(path) for path in sorted(paths)]


def read_result(directory: RunDirectory, measure: Measure) -> Result:
    values = read_toml(directory.config) if directory.config.exists() else {}
    summary = {key: values[key] for key in IDENTITY_KEYS if key in values} | {"status": "interrupted"}
    summary |= directory.read_summary()
    stored = flatten_stored_config(values) if values else {}
    settings = {name: value for name, value in stored.items() if name not in POOLED_SETTINGS}
    columns = read_columns(directory.episodes)
    means = measure.compute_means(columns, summary.get("phases", ()))
    return Result(directory.path, summary, settings, compute_curve(columns), list(columns), means)


def split_label(label: str, results: Sequence[Result]) -> Iterator[tuple[str, list[Result]]]:
    """Yield the runs of each set of settings, under a label that shows those that differ."""
    names, conditions = find_differences(result.settings for result in results), defaultdict(list)
    for result in results:
        conditions[format_settings(result.settings, names)].append(result)
    for description, members in conditions.items():
        yield f"{label} ({description})" if names else label, members


def load_results(directory: Path, measure: Measure) -> Groups:
    labelled: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for run_directory in find_runs(directory):
        try:
            result = read_result(run_directory, measure)
            labelled[result.summary["env_id"], get_label(result.summary)].append(result)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"Cannot read the run in {run_directory.path}: {error!r}") from None
    if not labelled:
        raise ValueError(f"{directory} contains no run directory with a summary.json")
    groups: Groups = defaultdict(dict)
    for (env_id, label), results in labelled.items():
        for name, members in split_label(label, results):
            while name in groups[env_id]:  # A user's label can equal one that was extended.
                name += "'"
            groups[env_id][name] = members
    return groups
