"""Statistical comparisons of the conditions of each environment, with seeds as the unit."""

import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.measures import Measure
from nengo_rl.benchmarks.reports.results import Groups, Result
from nengo_rl.benchmarks.reports.tables import Row

SIGNIFICANCE_LEVEL = 0.05
MAX_PAIR_COUNT = 5000
ROUNDING_TOLERANCE = 1e-12  # Relative
TEST_COLUMNS = ("interval_low", "interval_high", "hedges_g", "t", "degrees_of_freedom", "p_value")
METHOD = (
    "Each seed contributes its mean of {measure.column!r} over the episodes {measure.episodes}, within each phase if "
    "there are phases. The difference is B minus A, with Welch's t-test and its 95% confidence interval, "
    "and Hedges' g as the effect size. The adjusted p-values control the false discovery rate over all {test_count} "
    "tests of this table (Benjamini-Hochberg), and are significant up to {level}. The intervals are not adjusted."
)


class Sample(NamedTuple):
    """One value per seed, and remarks on the data behind them."""

    values: NDArray
    notes: list[str]


def collect_sample(results: Sequence[Result], phase: str) -> Sample:
    """Runs that repeat a seed are not independent, so they are averaged."""
    seeds: dict[object, list[float]] = defaultdict(list)
    for result in results:
        values = seeds[result.summary.get("seed", result.path)]
        if phase in result.means and math.isfinite(result.means[phase].value):
            values.append(result.means[phase].value)
    counts = {
        "seeds without a value": sum(not values for values in seeds.values()),
        "episodes without a value": sum(run.means[phase].missing_count for run in results if phase in run.means),
        "unfinished runs": sum(result.summary["status"] != "finished" for result in results),
        "runs that repeat a seed": len(results) - len(seeds),
    }
    notes = [f"{name}: {count}" for name, count in counts.items() if count]
    return Sample(np.array([np.mean(values) for values in seeds.values() if values]), notes)


def is_constant(values: NDArray) -> bool:
    return bool(np.ptp(values) <= ROUNDING_TOLERANCE * np.abs(values).max())


def compute_hedges_g(first: NDArray, second: NDArray) -> float:
    """Return J (mean(second) - mean(first)) / s, where s is the pooled standard deviation.

    J = Gamma(n / 2) / (sqrt(n / 2) Gamma((n - 1) / 2)) removes the bias for n degrees of freedom.
    """
    degrees = len(first) + len(second) - 2
    deviation = math.sqrt((len(first) * first.var() + len(second) * second.var()) / degrees)
    correction = scipy.special.poch((degrees - 1) / 2, 0.5) / math.sqrt(degrees / 2)
    return correction * (second.mean() - first.mean()) / deviation


def run_welch_test(first: NDArray, second: NDArray) -> Row:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)  # One of the samples can be constant.
        test = scipy.stats.ttest_ind(second, first, equal_var=False)
    interval = test.confidence_interval(0.95)
    values = (*interval, compute_hedges_g(first, second), test.statistic, test.df, test.pvalue)
    return dict(zip(TEST_COLUMNS, map(float, values), strict=True))


def compare_samples(first: Sample, second: Sample) -> Row:
    """The cells of a test are empty, and the note says why, if the data cannot support one."""
    samples = {"a": first, "b": second}
    means = [float(sample.values.mean()) if len(sample.values) else None for sample in samples.values()]
    row: Row = {"seeds_a": len(first.values), "seeds_b": len(second.values), "mean_a": means[0], "mean_b": means[1]}
    row["difference"] = None if means[0] is None or means[1] is None else means[1] - means[0]
    row |= dict.fromkeys((*TEST_COLUMNS, "adjusted_p_value", "is_significant"))
    notes = [f"{name.upper()}, {note}" for name, sample in samples.items() for note in sample.notes]
    if min(len(first.values), len(second.values)) < 2:
        notes.append("no test: it needs 2 seeds per condition")
    elif is_constant(first.values) and is_constant(second.values):
        notes.append("no test: neither condition varies over seeds")
    else:
        row |= run_welch_test(first.values, second.values)
        notes += [f"{name.upper()} does not vary over seeds" for name in samples if is_constant(samples[name].values)]
    return row | {"note": "; ".join(notes)}


def adjust_p_values(rows: Sequence[Row]) -> int:
    """Set the adjusted p-value of each row of `compare_samples` that has a test, and return their number."""
    tested = [row for row in rows if row["p_value"] is not None]
    adjusted = scipy.stats.false_discovery_control([row["p_value"] for row in tested])
    for row, p_value in zip(tested, np.atleast_1d(adjusted), strict=True):
        row.update(adjusted_p_value=float(p_value), is_significant="yes" if p_value <= SIGNIFICANCE_LEVEL else "no")
    return len(tested)


def select_pairs(labels: Sequence[str], control: str | None) -> Iterator[tuple[str, str]]:
    if control is None:
        yield from itertools.combinations(labels, 2)
    elif control in labels:
        yield from ((control, label) for label in labels if label != control)


def compare_labels(labels: Mapping[str, Sequence[Result]], measure: Measure, control: str | None) -> Iterator[Row]:
    phases = dict.fromkeys(phase for results in labels.values() for result in results for phase in result.means)
    for phase in phases or [""]:
        samples = {label: collect_sample(results, phase) for label, results in labels.items()}
        for first, second in select_pairs(list(labels), control):
            identity = {"phase": phase, "measure": measure.column, "episodes": measure.episodes}
            yield identity | {"label_a": first, "label_b": second} | compare_samples(samples[first], samples[second])


def check_options(groups: Groups, measure: Measure, control: str | None) -> None:
    results = [result for labels in groups.values() for members in labels.values() for result in members]
    columns = dict.fromkeys(name for result in results for name in result.column_names)
    if columns and measure.header not in columns:
        raise ValueError(f"No run has logged --measure {measure.column!r}; expected one of {list(columns)}")
    known_labels = dict.fromkeys(label for labels in groups.values() for label in labels)
    if control is not None and control not in known_labels:
        raise ValueError(f"No run has the label --control {control!r}; expected one of {list(known_labels)}")


def compare_conditions(groups: Groups, measure: Measure, control: str | None = None) -> tuple[str, list[Row]]:
    """Return a description of the method, and a row per environment, phase and pair of labels."""
    check_options(groups, measure, control)
    pair_count = sum(math.comb(len(labels), 2) for labels in groups.values())
    if control is None and pair_count > MAX_PAIR_COUNT:
        return f"{pair_count:,} pairs are more than the limit of {MAX_PAIR_COUNT:,}; select a label with --control.", []
    rows = [
        {"environment": env_id} | row
        for env_id, labels in groups.items()
        for row in compare_labels(labels, measure, control)
    ]
    method = METHOD.format(measure=measure, test_count=adjust_p_values(rows), level=SIGNIFICANCE_LEVEL)
    return method if rows else "", rows
