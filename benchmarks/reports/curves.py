"""Learning curves of many runs, with bootstrap intervals."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import scipy.stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.results import RUNNING_MEAN_WINDOW, Result

AXIS_LABELS = ("Episodes", "Environment steps", "CPU seconds")
LEGEND_WIDTH = 40  # Characters
MAX_LABEL_COUNT = 20
POINT_COUNT = 100


def compute_interval(samples: NDArray) -> tuple[NDArray, NDArray]:
    """Return the 95% percentile bootstrap interval of the mean over axis 0."""
    if len(samples) < 2:
        return samples[0], samples[0]
    result = scipy.stats.bootstrap(
        (samples,), np.mean, n_resamples=1000, batch=100, method="percentile", rng=np.random.default_rng(0)
    )
    return result.confidence_interval


def get_color(index: int) -> Any:
    return matplotlib.colormaps["tab10"](index % 10)


def draw_mean(axes: Axes, x: NDArray, samples: NDArray, index: int, label: str, **style: Any) -> None:
    """Draw the mean of `samples`, (runs, points), and its interval, in the color for `index`."""
    color, dash = get_color(index), "-" if index < 10 else "--"
    style.setdefault("linestyle", dash)
    # The space keeps a label that starts with an underscore in the legend.
    axes.plot(x, samples.mean(axis=0), color=color, label=f" {label}", **style)
    axes.fill_between(x, *compute_interval(samples), color=color, alpha=0.18, linewidth=0)


def draw_curves(axes: Axes, labels: Mapping[str, Sequence[Result]], column: int) -> None:
    """A run that ends before the others of its label keeps its last value."""
    for index, (label, results) in enumerate(labels.items()):
        curves = [result.curve for result in results if len(result.curve)]
        x = np.linspace(
            min(curve[0, column] for curve in curves), max(curve[-1, column] for curve in curves), POINT_COUNT
        )
        draw_mean(
            axes,
            x,
            np.array([np.interp(x, curve[:, column], curve[:, 3]) for curve in curves]),
            index,
            textwrap.fill(f"{label} (n={len(curves)})", LEGEND_WIDTH, subsequent_indent=" ", break_on_hyphens=False),
        )
    axes.set_xlabel(AXIS_LABELS[column])
    axes.ticklabel_format(axis="x", scilimits=(0, 4))


def plot_environment(env_id: str, labels: Mapping[str, Sequence[Result]]) -> Figure | None:
    """Return the curves against episodes, steps and CPU time, or None if no episode has ended."""
    final_returns = {
        label: [result.curve[-1, 3] for result in results if len(result.curve)] for label, results in labels.items()
    }
    ranking = sorted(
        (label for label in labels if final_returns[label]), key=lambda label: -np.mean(final_returns[label])
    )
    if not ranking:
        return None
    figure = Figure(figsize=(14, 4.4))
    figure.subplots_adjust(0.06, 0.13, 0.78, 0.9, wspace=0.06)
    panels = figure.subplots(1, 3, sharey=True)
    for column, axes in enumerate(panels):
        draw_curves(axes, {label: labels[label] for label in labels if label in ranking[:MAX_LABEL_COUNT]}, column)
    panels[0].set_ylabel(f"Mean return of the last {RUNNING_MEAN_WINDOW} episodes")
    panels[-1].legend(loc="upper left", bbox_to_anchor=(1, 1.02), frameon=False, fontsize=8.5)
    figure.suptitle(
        env_id + (f" (the best {MAX_LABEL_COUNT} of {len(ranking)} labels)" if len(ranking) > MAX_LABEL_COUNT else "")
    )
    return figure
