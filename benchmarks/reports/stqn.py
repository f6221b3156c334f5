"""Table 1 and Figures 2 and 3 of the STQN paper."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.optimize
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.curves import draw_mean
from nengo_rl.benchmarks.reports.report import Section, create_standard_sections
from nengo_rl.benchmarks.reports.results import Groups, Result
from nengo_rl.benchmarks.reports.tables import Row, create_rows
from nengo_rl.envs.pong.registration import PAPER_SCORES
from nengo_rl.runtime.config_files import create_config

PAPER_RALLY_LENGTHS = dict(zip(PAPER_SCORES, (399, 636, 451, 659, 444, 684), strict=True))  # Frames
PRESETS = ("paper", "default")
BIN_COUNT = 10


def create_table_sections(groups: Groups) -> Iterator[Section]:
    rows = create_rows(groups)
    for name, column, published in (
        ("scores", "test_return", PAPER_SCORES),
        ("rally-lengths", "test_rally_length", PAPER_RALLY_LENGTHS),
    ):
        table: dict[str, Row] = {"": {"model": "STQN as published"} | published}
        for row in rows:
            task = row["environment"].removeprefix("nengo_rl/Pong").removesuffix("-v0")
            table.setdefault(row["label"], {"model": row["label"]})[task] = row.get(column)
        yield name, list(table.values())
    yield from create_standard_sections(groups)


def compute_error_course(result: Result, outcome: str, count_name: str) -> tuple[NDArray, NDArray]:
    """Return frame numbers, and the mean error of the hits or misses in the bin that ends at each."""
    with np.load(result.path / "checkpoint.npz") as arrays:
        steps, errors, counts = (
            np.append(0, arrays.get(f"history/{name}", [])) for name in ("step", f"{outcome}_error_sum", count_name)
        )
    edges = np.linspace(0, steps[-1], BIN_COUNT + 1)
    error_sums, trial_counts = (np.diff(np.interp(edges, steps, values.cumsum())) for values in (errors, counts))
    return np.linspace(0, result.summary["steps"], BIN_COUNT + 1)[1:], error_sums / np.maximum(trial_counts, 1e-9)


def plot_theta_ablation(labels: Mapping[str, Sequence[Result]]) -> Figure:
    figure = Figure(figsize=(10, 7), layout="constrained")
    for preset, panels in zip(PRESETS, figure.subplots(2, 2, sharex=True), strict=True):
        shown = [label for label in labels if label == f"stqn {preset}" or label.startswith(f"stqn {preset} theta off")]
        for axes, (outcome, count_name) in zip(panels, (("hit", "hits"), ("miss", "misses")), strict=True):
            for index, label in enumerate(shown):
                frames, errors = zip(
                    *(compute_error_course(result, outcome, count_name) for result in labels[label]), strict=True
                )
                draw_mean(axes, frames[0], np.array(errors), index, label)
            axes.set(title=f"Preset {preset}: {count_name}", xlabel="Frames", ylabel="Error E (pixels)")
            axes.ticklabel_format(axis="x", scilimits=(0, 4))
            axes.legend(fontsize=8)
    return figure


def collect_distance_series(
    labels: Mapping[str, Sequence[Result]], preset: str, symbol: str, setting: str, measure: str
) -> tuple[NDArray, NDArray]:
    """Return ascending distances, and each run's `measure` minus the mean at the preset's distance."""
    shown = [
        results
        for label, results in labels.items()
        if label == f"stqn {preset}" or label.startswith(f"stqn {preset} {symbol}=")
    ]
    series = sorted(
        (
            getattr(create_config(results[0].path / "config.toml"), setting),
            [result.summary["evaluation"][measure] for result in results],
        )
        for results in shown
    )
    samples = np.array([values for _, values in series]).T
    return np.array([distance for distance, _ in series]), samples - samples[:, -1].mean()


def fit_square_root(distances: NDArray, changes: NDArray) -> tuple[dict[str, float], NDArray]:
    """Fit the paper's Delta E = A sqrt(l_U* - l_U) + C."""
    amplitude, offset = np.polyfit(np.sqrt(distances[-1] - distances), changes, 1)
    return {"A": amplitude, "C": offset}, amplitude * np.sqrt(distances[-1] - distances) + offset


def fit_exponential(distances: NDArray, changes: NDArray) -> tuple[dict[str, float], NDArray]:
    """Fit the paper's Delta R_C = A exp(tau_C l_C)."""
    shifted = distances - distances[0]
    fit = scipy.optimize.least_squares(
        lambda p: p[0] * np.exp(p[1] * shifted) - changes, (changes[0], -0.1), bounds=((-1, -5), (1, 5))
    )
    return {"A": fit.x[0] * np.exp(-fit.x[1] * distances[0]), "tau_C": fit.x[1]}, fit.fun + changes


def draw_fit(axes: Axes, distances: NDArray, samples: NDArray, fit: Any) -> Row:
    changes = samples.mean(axis=0)
    parameters, fitted = fit(distances, changes)
    draw_mean(axes, distances, samples, 0, "measured", marker="o", linestyle="none")
    axes.plot(
        distances,
        fitted,
        "k--",
        label="the paper's form: " + ", ".join(f"{name} = {value:.3g}" for name, value in parameters.items()),
    )
    axes.legend(fontsize=8)
    return parameters | {"r_squared": 1 - np.sum((changes - fitted) ** 2) / (np.var(changes) * len(changes) or 1)}


def create_ablation_sections(groups: Groups) -> Iterator[Section]:
    (labels,) = groups.values()
    yield "summary", create_rows(groups)
    yield "figure-2", plot_theta_ablation(labels)
    figure, fits = Figure(figsize=(10, 7), layout="constrained"), []
    panel_specifications = (
        ("l_U", "update_distance", "error", "Change in error E (pixels)", fit_square_root),
        ("l_C", "current_distance", "accuracy", "Change in accuracy R_C", fit_exponential),
    )
    for preset, panels in zip(PRESETS, figure.subplots(2, 2), strict=True):
        for axes, (symbol, setting, measure, axis_label, fit) in zip(panels, panel_specifications, strict=True):
            fits.append(
                {"preset": preset, "distance": symbol}
                | draw_fit(axes, *collect_distance_series(labels, preset, symbol, setting, measure), fit)
            )
            axes.set(title=f"Preset {preset}", xlabel=f"{symbol} (pixels)", ylabel=axis_label)
    yield "figure-3", figure
    yield "fits", fits
