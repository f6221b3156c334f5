"""Theta phase against position on the linear track, from spike times that are recorded after training."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.report import Section
from nengo_rl.benchmarks.reports.results import Groups
from nengo_rl.figures.precession import fit_phase_precession
from nengo_rl.runtime.agent import Agent

TARGET, RECORDED_LAPS = "encoder.neurons.spike_times", 20
SHUFFLE_COUNT = 10


class Spikes(NamedTuple):
    """One run's spikes: the cell, how far the animal has passed its center (m), and the theta phase (degrees)."""

    seed: int
    cells: NDArray
    distances: NDArray
    phases: NDArray


def record_spikes(agent: Agent) -> Spikes:
    """Record laps without learning, and return the spikes of the steps in which the animal has moved."""
    recording, centers = agent.record(TARGET, RECORDED_LAPS), agent.network.encoder.centers[:, 0]
    laps = []
    for spikes, observations in zip(recording[TARGET], recording["observation"], strict=True):
        cycles, phases = np.divmod(spikes["time"] / recording.step_duration, 1)
        rows, positions = cycles.astype(int), observations[:, 0]
        directions = np.sign(np.diff(positions, prepend=positions[0]))[rows]
        distances = directions * (positions[rows] - centers[spikes["neuron"]])
        laps.append([values[directions != 0] for values in (spikes["neuron"], distances, 360 * phases)])
    return Spikes(agent.config.seed, *map(np.concatenate, zip(*laps, strict=True)))


def measure_precession(spikes: Spikes) -> dict[str, float]:
    """Return medians over all cells. A shuffle permutes the phases among one cell's spikes."""
    rng, fits, shuffled = np.random.default_rng(spikes.seed), [], []
    for cell in np.unique(spikes.cells):
        distances, phases = (values[spikes.cells == cell] for values in (spikes.distances, spikes.phases))
        fits.append(fit_phase_precession(distances, phases))
        shuffled += [fit_phase_precession(distances, rng.permutation(phases)).correlation for _ in range(SHUFFLE_COUNT)]
    correlations, slopes, _, ranges = np.transpose(fits)
    return {
        "cells": len(fits),
        "spikes": len(spikes.cells),
        "correlation": float(np.median(correlations)),
        "max_correlation": float(correlations.max()),
        "slope": float(np.median(slopes)),
        "phase_range": float(np.median(ranges)),
        "shuffled_correlation": float(np.median(shuffled)),
        "shuffled_magnitude": float(np.median(np.abs(shuffled))),
    }


def plot_spikes(conditions: Mapping[str, Sequence[Spikes]]) -> Figure:
    """Plot the middle cell of each condition's first seed, over two cycles of phase."""
    figure = Figure(figsize=(3.6 * len(conditions), 4), layout="constrained")
    (panels,) = figure.subplots(1, len(conditions), sharey=True, squeeze=False)
    for axes, (label, (spikes, *_)) in zip(panels, conditions.items(), strict=True):
        is_shown = spikes.cells == spikes.cells.max() // 2
        distances, phases = spikes.distances[is_shown], spikes.phases[is_shown]
        fit, ends = fit_phase_precession(distances, phases), np.array([distances.min(), distances.max()])
        for shift in (0, 360):
            axes.plot(distances, phases + shift, "C0.", alpha=0.3)
            axes.plot(ends, fit.offset + fit.slope * ends + shift, "k--", linewidth=1)
        axes.set(title=f"{label}: r = {fit.correlation:.2f}", xlabel="Distance past the cell's center (m)")
    panels[0].set(ylabel="Theta phase (degrees)", ylim=(0, 720), yticks=range(0, 721, 180))
    return figure


def create_precession_sections(groups: Groups) -> Iterator[Section]:
    (labels,) = groups.values()
    conditions: dict[str, list[Spikes]] = {}
    for label, results in labels.items():
        for result in results:
            with Agent.load(result.path) as agent:
                conditions.setdefault(label.removeprefix("actor-critic place "), []).append(record_spikes(agent))
    rows: list[dict[str, Any]] = [
        {"condition": label, "seed": spikes.seed} | measure_precession(spikes)
        for label, runs in conditions.items()
        for spikes in runs
    ]
    yield "phases", plot_spikes(conditions)
    yield "seeds", rows
