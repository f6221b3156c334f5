"""Medians of a peer's trials, some of which are censored or were not run."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Median(NamedTuple):
    """The median if `is_exact`, and otherwise a lower bound on it."""

    value: float
    is_exact: bool

    def format(self, unit: float = 1) -> str:
        return f"{'' if self.is_exact else '≥ '}{self.value / unit:,.1f}"


def compute_median(trials: Sequence[Mapping[str, Any]], measure: str, trial_count: int, limit: float) -> Median:
    """Return the median of `measure` over `trial_count` trials, of which `trials` have run.

    A censored trial's value is between the stored one and `limit`; that of a missing trial is
    between 0 and `limit`.
    """
    missing_count = trial_count - len(trials)
    lower = statistics.median([trial[measure] for trial in trials] + [0] * missing_count)
    upper = statistics.median(
        [limit if trial["outcome"] == "censored" else trial[measure] for trial in trials] + [limit] * missing_count
    )
    return Median(lower, lower >= upper)
