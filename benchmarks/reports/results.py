"""Loading of run directories, grouped by environment and label."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nengo_rl.runtime.history import compute_running_mean

RUNNING_MEAN_WINDOW = 100  # Episodes, as in the thesis.
MAX_CURVE_POINTS = 400


class Result(NamedTuple):
    """One run. `curve` has the columns episode, step, CPU seconds and running mean return."""

    path: Path
    summary: dict[str, Any]
    curve: NDArray


type Groups = dict[str, dict[str, list[Result]]]  # Environment id -> label -> runs


def read_curve(path: Path) -> NDArray:
    rows = path.read_text(encoding="utf-8-sig").splitlines()[1:] if path.exists() else []
    if not rows:
        return np.zeros((0, 4))
    episode, step, returns, _, seconds = np.loadtxt(rows, delimiter=",", ndmin=2, unpack=True)
    indices = np.unique(np.linspace(0, len(episode) - 1, MAX_CURVE_POINTS).round().astype(int))
    return np.column_stack([episode, step, seconds, compute_running_mean(returns, RUNNING_MEAN_WINDOW)])[indices]


def get_label(summary: dict[str, Any]) -> str:
    preset = summary.get("preset") if summary.get("preset") != "default" else None
    return summary.get("label") or " ".join(filter(None, (summary["model"], summary.get("encoder"), preset)))


def load_results(directory: Path) -> Groups:
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for path in sorted(directory.rglob("summary.json")):
        try:
            summary = json.loads(path.read_bytes())
            groups[summary["env_id"]][get_label(summary)].append(
                Result(path.parent, summary, read_curve(path.with_name("episodes.csv")))
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"Cannot read the run in {path.parent}: {error!r}") from None
    if not groups:
        raise ValueError(f"{directory} contains no run directory with a summary.json")
    return groups
