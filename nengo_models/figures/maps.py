"""Maps over two observation variables. `extent` is in scale units on each side of the mean."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from nengo_rl.encoders import Encoder
from nengo_rl.encoders.phases import PhaseEncoder
from nengo_rl.figures.axes import draw_map, resolve_axes, set_labels
from nengo_rl.figures.slices import (
    Slice,
    compute_readout,
    convert_to_observation_units,
    create_slice,
    get_actor_critic_network,
)
from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.environment import get_observation_labels

RESOLUTION = 61


def get_task_axes(agent: Agent, variables: tuple[int, int], grid: Slice) -> tuple[NDArray, NDArray, tuple[str, ...]]:
    """Return the coordinates of `grid` in the units of the observation, and the labels of its two axes."""
    x, y = map(partial(convert_to_observation_units, agent), variables, (grid.x, grid.y), strict=True)
    network = agent.network
    names = get_observation_labels(agent.env) if network.preprocessor is None else []
    if names and network.memory is not None:
        names[network.spec.dimensions : network.spec.dimensions] = network.memory.list_coefficient_labels()
    labels = dict(enumerate(names))
    return x, y, tuple(labels.get(index, f"Variable {index}") for index in variables)


def plot_firing_field(
    encoder: Encoder | Agent,
    cell_index: int = 0,
    *,
    variables: tuple[int, int] = (0, 1),
    extent: float | None = None,
    axes: Axes | None = None,
) -> Axes:
    """Plot the firing rate of one neuron of any encoder.

    Args:
        encoder: With an agent instead, the map is in the task's units, and has what the encoder has learned.
        extent: By default 10, or 2.5 for an agent.
    """
    if isinstance(encoder, Agent):
        agent, encoder = encoder, get_actor_critic_network(encoder).encoder
        grid = create_slice(encoder, variables, extent or 2.5, RESOLUTION)
        (x, y, labels), rates = get_task_axes(agent, variables, grid), encoder.compute_rates(grid.rows, agent.state)
    else:
        grid = create_slice(encoder, variables, extent or 10.0, RESOLUTION)
        x, y, rates = grid.x, grid.y, encoder.compute_rates(grid.rows)
        labels = tuple(f"Variable {index} (scale units)" for index in variables)
    return draw_map(axes, x, y, grid.reshape_values(rates[:, cell_index]), (*labels, "Rate (Hz)"))


def plot_similarity_map(
    encoder: PhaseEncoder, *, variables: tuple[int, int] = (0, 1), extent: float = 5.0, axes: Axes | None = None
) -> Axes:
    """Plot the dot product of each observation's semantic pointer with that of the origin."""
    grid = create_slice(encoder, variables, extent, RESOLUTION)
    similarities = encoder.compute_pointers(grid.rows) @ encoder.compute_pointers(np.zeros(encoder.input_size))[0]
    labels = (*(f"Variable {index} (scale units)" for index in variables), "Similarity")
    return draw_map(axes, grid.x, grid.y, grid.reshape_values(similarities), labels, cmap="RdBu_r", vmin=-1, vmax=1)


def evaluate_agent(
    agent: Agent, variables: tuple[int, int], extent: float
) -> tuple[NDArray, NDArray, tuple[str, ...], NDArray, NDArray]:
    grid = create_slice(get_actor_critic_network(agent).encoder, variables, extent, RESOLUTION)
    values, policy = map(grid.reshape_values, compute_readout(agent, grid.rows))
    return *get_task_axes(agent, variables, grid), values, policy


def plot_value_map(
    agent: Agent, *, variables: tuple[int, int] = (0, 1), extent: float = 2.5, axes: Axes | None = None
) -> Axes:
    """Plot the critic's value, with the other variables at their means."""
    x, y, labels, values, _ = evaluate_agent(agent, variables, extent)
    return draw_map(axes, x, y, values, (*labels, "Value"))


def plot_policy_map(
    agent: Agent, *, variables: tuple[int, int] = (0, 1), extent: float = 2.5, axes: Axes | None = None
) -> Axes:
    """Plot the most probable value of the first action variable; in [-1, 1] if it is continuous."""
    x, y, labels, _, policy = evaluate_agent(agent, variables, extent)
    labels = (*labels, "Action")
    if not agent.network.environment.driver.actions.counts:
        return draw_map(axes, x, y, policy[..., 0], labels, cmap="RdBu_r", vmin=-1, vmax=1)
    count = policy.shape[-1]
    colors = colormaps["viridis"].resampled(count)
    return draw_map(
        axes, x, y, policy.argmax(axis=-1), labels, cmap=colors, vmin=-0.5, vmax=count - 0.5, ticks=range(count)
    )


def plot_successor_field(
    successors: NDArray,
    centers: NDArray,
    position: ArrayLike,
    *,
    part: Literal["row", "column"] = "row",
    labels: Sequence[str] = ("x (pixels)", "y (pixels)"),
    axes: Axes | None = None,
) -> Axes:
    """Plot a row or a column of the successor matrix, for the place cell that is nearest to `position`.

    Args:
        successors: M[cell, successor], such as `agent.state["successors"]`.
        centers: The centers of the cells, on a line or a grid.
        part: "row" shows where the stimulus goes from the cell. "column" shows the cell's firing
            field: the positions that lead to it.
        labels: Those of the axes, such as `agent.env.metadata["observation_labels"]`.
    """
    if part not in ("row", "column"):
        raise ValueError(f"part must be 'row' or 'column', got {part!r}")
    cell = np.linalg.norm(centers - np.asarray(position), axis=1).argmin()
    field, name = successors[cell] if part == "row" else successors[:, cell], "Discounted occupancy"
    if centers.shape[1] == 1:
        axes = resolve_axes(axes)
        axes.plot(centers[:, 0], field)
        axes.axvline(centers[cell, 0], color="red", linewidth=1)
        return set_labels(axes, labels[0], name)
    x, y = map(np.unique, centers.T)
    axes = draw_map(axes, x, y, field.reshape(len(x), len(y)).T.clip(1e-4), (*labels, name), norm="log")
    axes.plot(*centers[cell], "r+")
    return axes
