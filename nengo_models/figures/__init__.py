"""Matplotlib figures. Each function draws on `axes`, or on a new figure, and returns the axes."""

from nengo_rl.figures.curves import plot_learning_curve
from nengo_rl.figures.maps import (
    plot_firing_field,
    plot_policy_map,
    plot_similarity_map,
    plot_successor_field,
    plot_value_map,
)
from nengo_rl.figures.precession import fit_phase_precession
from nengo_rl.figures.recordings import (
    compute_event_average,
    compute_rate_map,
    plot_event_average,
    plot_rate_map,
    plot_trajectories,
)
from nengo_rl.figures.spikes import plot_phase_precession, plot_spike_raster

__all__ = [
    "compute_event_average",
    "compute_rate_map",
    "fit_phase_precession",
    "plot_event_average",
    "plot_firing_field",
    "plot_learning_curve",
    "plot_phase_precession",
    "plot_policy_map",
    "plot_rate_map",
    "plot_similarity_map",
    "plot_spike_raster",
    "plot_successor_field",
    "plot_trajectories",
    "plot_value_map",
]
