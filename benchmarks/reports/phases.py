"""The figure of a protocol: a measure in each phase, by episode and by seed."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.comparisons import collect_sample
from nengo_rl.benchmarks.reports.curves import LEGEND_WIDTH, MAX_LABEL_COUNT, POINT_COUNT, draw_mean, get_color
from nengo_rl.benchmarks.reports.measures import Measure
from nengo_rl.benchmarks.reports.results import Result
from nengo_rl.benchmarks.reports.tables import Row
from nengo_rl.runtime.episode_log import read_columns
from nengo_rl.runtime.run_directory import RunDirectory

MAX_PHASE_PANELS = 8


def read_phase_values(result: Result, measure: Measure) -> dict[str, NDArray]:
    """Return the measure's value in each episode of a run, by the name of the phase."""
    return measure.split_values(read_columns(RunDirectory(result.path).episodes), result.summary.get("phases", ()))


def draw_episodes(axes: Axes, runs: Sequence[NDArray], index: int, label: str) -> None:
    """Draw the mean of the episodes in which every run has a value."""
    samples = np.array([values[: min(map(len, runs))] for values in runs])
    episodes = np.flatnonzero(np.isfinite(samples).all(axis=0))
    episodes = episodes[:: 1 + len(episodes) // (4 * POINT_COUNT)]
    if len(episodes):
        draw_mean(axes, episodes + 1, samples[:, episodes], index, label, marker="o" if len(episodes) == 1 else None)


def draw_seeds(axes: Axes, values: NDArray, index: int) -> None:
    """Draw each seed's value, and their mean with the 95% interval of Student's t."""
    axes.plot(index + np.linspace(-0.3, 0, len(values)), values, ".", color=get_color(index))
    radius = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values) if len(values) > 1 else None
    axes.errorbar(index + 0.15, values.mean(), radius, marker="_", markersize=12, color="black")


def plot_phases(
    env_id: str, labels: Mapping[str, Sequence[Result]], measure: Measure, comparisons: Sequence[Row]
) -> Figure | None:
    """Return a column of panels per phase, or None without phases. Its p-values are against the first label A."""
    labels = dict(list(labels.items())[:MAX_LABEL_COUNT])
    names = [*{name: None for results in labels.values() for result in results for name in result.means if name}]
    if not names:
        return None
    values = {label: [read_phase_values(result, measure) for result in results] for label, results in labels.items()}
    tests = [row for row in comparisons if row["environment"] == env_id and row["adjusted_p_value"] is not None]
    reference = tests[0]["label_a"] if tests else None
    p_values = {(row["phase"], row["label_b"]): row["adjusted_p_value"] for row in tests if row["label_a"] == reference}
    shown = names[:MAX_PHASE_PANELS]
    figure = Figure(figsize=(3 + 2.8 * len(shown), 6.4), layout="constrained")
    panels = figure.subplots(2, len(shown), sharey="row", squeeze=False)
    for name, (curve_axes, seed_axes) in zip(shown, panels.T, strict=True):
        for index, (label, results) in enumerate(labels.items()):
            if runs := [phases[name] for phases in values[label] if name in phases]:
                draw_episodes(curve_axes, runs, index, textwrap.fill(label, LEGEND_WIDTH))
            if len(sample := collect_sample(results, name).values):
                draw_seeds(seed_axes, sample, index)
        texts = [f"p = {p_values[name, label]:.2g}" if (name, label) in p_values else "" for label in labels]
        seed_axes.set_xticks(range(len(labels)), texts, fontsize=8, rotation=0 if len(labels) <= 3 else 90)
        seed_axes.set_xlim(-0.6, len(labels) - 0.4)
        curve_axes.set(title=name, xlabel="Episode of the phase")
        curve_axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[0, 0].set_ylabel(measure.column)
    panels[1, 0].set_ylabel(f"{measure.column}, per seed ({measure.episodes})")
    lines = {line.get_label(): line for axes in panels[0] for line in axes.lines}
    figure.legend(lines.values(), lines.keys(), loc="outside right center", frameon=False, fontsize=8.5)
    figure.suptitle(env_id + (f" (the first {len(shown)} of {len(names)} phases)" if shown != names else ""))
    figure.supxlabel(
        "Means over seeds with 95% intervals." + (f" Adjusted p-values are against {reference}." if tests else ""),
        fontsize=9,
    )
    return figure
