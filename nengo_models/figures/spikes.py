"""Figures of probed spikes."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from nengo_rl.figures.axes import resolve_axes


def plot_spike_raster(
    times: NDArray, spikes: NDArray, *, max_neuron_count: int = 200, axes: Axes | None = None
) -> Axes:
    """Plot probed `spikes`, (time steps, neurons), for evenly spaced neurons among those that fire."""
    axes = resolve_axes(axes)
    active = np.flatnonzero(spikes.any(axis=0))
    shown = active[:: max(1, -(-len(active) // max_neuron_count))]
    steps, rows = np.nonzero(spikes[:, shown])
    axes.plot(times[steps], rows, "k|", markersize=2, markeredgewidth=0.6)
    axes.set(xlabel="Time (s)", ylabel="Neuron")
    return axes


def compute_spike_phases(
    times: NDArray, spikes: NDArray, stimulus: NDArray, centers: NDArray, theta_period: float
) -> tuple[NDArray, NDArray]:
    """Return, per spike, how far the stimulus has passed the cell's center (pixels) and the phase (degrees)."""
    steps, cells = np.nonzero(spikes)
    velocities = stimulus[steps, 2:4]
    distances = ((stimulus[steps, :2] - centers[cells]) * velocities).sum(axis=1) / np.linalg.norm(velocities, axis=1)
    half_step = (times[1] - times[0]) / 2  # A sample's time is the end of its step.
    return distances, 360 * ((times[steps] - half_step) / theta_period % 1)


def plot_phase_precession(
    times: NDArray,
    spikes: NDArray,
    stimulus: NDArray,
    centers: NDArray,
    *,
    theta_period: float = 0.125,
    axes: Axes | None = None,
) -> Axes:
    """Plot the theta phase of each spike against the position of the stimulus in the cell's field.

    Args:
        spikes: Probe data of `ThetaPrecession.spikes`, with dt below `theta_period`.
        stimulus: Probe data of `ThetaPrecession.stimulus`.
        centers: `PlaceCells.centers`.
    """
    axes = resolve_axes(axes)
    axes.plot(*compute_spike_phases(times, spikes, stimulus, centers, theta_period), ".", alpha=0.3)
    axes.set(xlabel="Distance past the field's center (pixels)", ylabel="Theta phase (degrees)", ylim=(0, 360))
    return axes
