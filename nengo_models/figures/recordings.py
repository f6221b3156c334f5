"""Figures of a `Recording`, in the units of the task."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from nengo_rl.figures.axes import MAP_SIZE, draw_map, resolve_axes, set_labels
from nengo_rl.runtime.recording.data import Recording

POPULATION_KINDS = ("spike_counts", "spike_times", "rates")


class RateMap(NamedTuple):
    """`rates` in Hz, NaN where `occupancy` (rows) is 0, with one axis and one array of `centers` per variable."""

    rates: NDArray
    occupancy: NDArray
    centers: list[NDArray]


class EventAverage(NamedTuple):
    """Per offset from the event, in environment steps: the mean, its standard error, and the number of events."""

    offsets: NDArray
    mean: NDArray
    standard_error: NDArray
    event_count: NDArray


def select_variables(recording: Recording, variables: Sequence[int] | None) -> list[int]:
    count = recording.get_rows("observation").shape[1]
    indices = list(range(min(count, 2)) if variables is None else variables)
    if not (1 <= len(set(indices)) == len(indices) <= 2 and all(0 <= index < count for index in indices)):
        raise ValueError(f"variables must be one or two different indices below {count}, got {variables}")
    return indices


def get_labels(recording: Recording, variables: Sequence[int]) -> list[str]:
    return [recording.metadata["observation_labels"][index] for index in variables]


def select_episodes(recording: Recording, episodes: Any) -> NDArray:
    indices = np.atleast_1d(np.arange(len(recording.episodes))[episodes])
    if not indices.size:
        raise ValueError(f"episodes={episodes} selects none of the {len(recording.episodes)} recorded episodes")
    return indices


def plot_trajectories(
    recording: Recording,
    *,
    variables: Sequence[int] | None = None,
    episodes: Any = slice(None),
    axes: Axes | None = None,
) -> Axes:
    """Plot each episode's path through two observation variables, or one variable against the step.

    A circle marks the start, and a cross the end.

    Args:
        variables: Indices in the observation; by default the first two.
        episodes: A slice, indices or a mask of the recording's episodes.
    """
    variables, indices = select_variables(recording, variables), select_episodes(recording, episodes)
    axes, observations, numbers = resolve_axes(axes, MAP_SIZE), recording["observation"], recording.episodes["number"]
    colors = ScalarMappable(Normalize(numbers[indices].min(), numbers[indices].max()), colormaps["viridis"])
    for index in indices:
        x, y = (np.arange(len(observations[index])), *observations[index][:, variables].T)[-2:]
        color = colors.to_rgba(numbers[index])
        axes.plot(x, y, color=color, linewidth=1, alpha=0.8)
        axes.scatter(x[:1], y[:1], color=color, marker="o", zorder=3)
        axes.scatter(x[-1:], y[-1:], color=color, marker="x", zorder=3)
    set_labels(axes, *["Environment step", *get_labels(recording, variables)][-2:])
    if len(indices) > 1:
        axes.figure.colorbar(colors, ax=axes, label="Episode", ticks=MaxNLocator(integer=True))
    return axes


def compute_rate_map(
    recording: Recording,
    target: str,
    neuron: int,
    *,
    variables: Sequence[int] | None = None,
    bin_count: int = 20,
    bounds: Sequence[tuple[float, float]] | None = None,
    episodes: Any = slice(None),
) -> RateMap:
    """Return a neuron's spikes in each bin of the observation, divided by the simulated time spent there.

    Args:
        target: A recorded population, or its spike times.
        bounds: (low, high) of each variable; by default the range that was visited.
    """
    variables, indices = select_variables(recording, variables), select_episodes(recording, episodes)
    observations, all_rates = recording["observation"], recording.compute_rates(target, [neuron])
    positions = np.concatenate([observations[index][:, variables] for index in indices])
    rates = np.concatenate([all_rates[index][:, 0] for index in indices])
    occupancy, edges = np.histogramdd(positions, bin_count, bounds)
    sums, _ = np.histogramdd(positions, edges, weights=rates)
    means = np.divide(sums, occupancy, out=np.full(sums.shape, np.nan), where=occupancy > 0)
    return RateMap(means, occupancy, [(axis[:-1] + axis[1:]) / 2 for axis in edges])


def plot_rate_map(
    recording: Recording,
    target: str,
    neuron: int,
    *,
    variables: Sequence[int] | None = None,
    axes: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot `compute_rate_map` with `options`: a curve for one variable, and a map for two."""
    rates, _, centers = compute_rate_map(recording, target, neuron, variables=variables, **options)
    labels = (*get_labels(recording, select_variables(recording, variables)), "Rate (Hz)")
    if rates.ndim == 2:
        return draw_map(axes, centers[0], centers[1], rates.T, labels)
    axes = resolve_axes(axes)
    axes.plot(centers[0], rates, ".-")
    return set_labels(axes, *labels)


def compute_event_average(
    recording: Recording,
    target: str,
    events: Sequence[ArrayLike],
    *,
    window: tuple[int, int] = (-5, 20),
    index: int | None = None,
) -> EventAverage:
    """Return the mean of `target` around events. Rows outside an event's episode are left out.

    Args:
        target: A target with one row per environment step, or spike times. A population is in Hz.
        events: For each episode, the indices of the rows of its events, or a Boolean mask of its rows.
        window: The first and the last offset, in environment steps.
        index: The neuron or element; by default the mean of all.
    """
    episodes, channel = recording[target], recording.metadata["channels"][target]
    columns = slice(None) if index is None else [index]
    if channel["kind"] in POPULATION_KINDS:
        episodes, columns = recording.compute_rates(target, columns), slice(None)
    elif channel["period"] != recording.step_duration:
        raise ValueError(f"{target!r} does not have one row per environment step")
    if len(events) != len(episodes) or window[0] > window[1]:
        raise ValueError(
            f"events needs an entry for each of {len(episodes)} episodes, and window must ascend; "
            f"got {len(events)} entries and window={window}"
        )
    offsets = np.arange(window[0], window[1] + 1)
    samples = np.ma.masked_all((0, len(offsets)))
    for rows, selection in zip(episodes, map(np.asarray, events), strict=True):
        if selection.size:
            values = rows.reshape(len(rows), -1)[:, columns].mean(axis=1, dtype=float)
            steps = np.arange(len(rows))[selection].reshape(-1, 1) + offsets
            is_outside = (steps < 0) | (steps >= len(rows))
            samples = np.ma.vstack([samples, np.ma.array(values.take(steps, mode="clip"), mask=is_outside)])
    if not len(samples):
        raise ValueError("events has no event")
    counts = samples.count(axis=0)
    errors = samples.std(axis=0) / np.ma.sqrt(np.ma.masked_less(counts - 1, 1))
    return EventAverage(offsets, samples.mean(axis=0).filled(np.nan), errors.filled(np.nan), counts)


def plot_event_average(
    recording: Recording,
    target: str,
    events: Sequence[ArrayLike],
    *,
    step_duration: float | None = None,
    label: str | None = None,
    axes: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot `compute_event_average` with `options`, in a band of one standard error.

    Args:
        step_duration: The task's seconds per step, for an axis in seconds instead of steps.
        label: The curve's entry in a legend.
    """
    offsets, mean, error, _ = compute_event_average(recording, target, events, **options)
    axes, times = resolve_axes(axes), offsets * (step_duration or 1)
    (line,) = axes.plot(times, mean, label=label)
    axes.fill_between(times, mean - error, mean + error, color=line.get_color(), alpha=0.3, linewidth=0)
    axes.axvline(0, color="gray", linestyle="--", linewidth=1)
    is_population = recording.metadata["channels"][target]["kind"] in POPULATION_KINDS
    x_label = "Time from the event (s)" if step_duration else "Environment steps from the event"
    return set_labels(axes, x_label, "Rate (Hz)" if is_population else target)
