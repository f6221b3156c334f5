"""Maps over two observation variables. `extent` is in scale units on each side of the mean."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from nengo_rl.encoders import Encoder
from nengo_rl.encoders.phases import PhaseEncoder
from nengo_rl.figures.axes import resolve_axes
from nengo_rl.figures.slices import (
    compute_readout,
    convert_to_observation_units,
    create_slice,
    get_actor_critic_network,
)
from nengo_rl.runtime.agent import Agent

RESOLUTION = 61


def draw_map(axes: Axes | None, x: NDArray, y: NDArray, values: NDArray, labels: tuple[str, ...], **style: Any) -> Axes:
    """Draw `values`, (y, x), with the labels of the x axis, the y axis and the color bar."""
    axes = resolve_axes(axes, (5.2, 4.2))
    ticks = style.pop("ticks", None)
    mesh = axes.pcolormesh(x, y, values, shading="nearest", rasterized=True, **style)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.figure.colorbar(mesh, ax=axes, label=labels[2], ticks=ticks)
    return axes


def plot_firing_field(
    encoder: Encoder,
    cell_index: int = 0,
    *,
    variables: tuple[int, int] = (0, 1),
    extent: float = 10.0,
    axes: Axes | None = None,
) -> Axes:
    """Plot the firing rate of one neuron of any encoder."""
    grid = create_slice(encoder, variables, extent, RESOLUTION)
    rates = grid.reshape_values(encoder.compute_rates(grid.rows)[:, cell_index])
    return draw_map(
        axes, grid.x, grid.y, rates, (*(f"Variable {index} (scale units)" for index in variables), "Rate (Hz)")
    )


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
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    grid = create_slice(get_actor_critic_network(agent).encoder, variables, extent, RESOLUTION)
    values, policy = map(grid.reshape_values, compute_readout(agent, grid.rows))
    return (
        convert_to_observation_units(agent, variables[0], grid.x),
        convert_to_observation_units(agent, variables[1], grid.y),
        values,
        policy,
    )


def plot_value_map(
    agent: Agent, *, variables: tuple[int, int] = (0, 1), extent: float = 2.5, axes: Axes | None = None
) -> Axes:
    """Plot the critic's value, with the other variables at their means."""
    x, y, values, _ = evaluate_agent(agent, variables, extent)
    return draw_map(axes, x, y, values, (*(f"Variable {index}" for index in variables), "Value"))


def plot_policy_map(
    agent: Agent, *, variables: tuple[int, int] = (0, 1), extent: float = 2.5, axes: Axes | None = None
) -> Axes:
    """Plot the most probable value of the first action variable; in [-1, 1] if it is continuous."""
    x, y, _, policy = evaluate_agent(agent, variables, extent)
    labels = (*(f"Variable {index}" for index in variables), "Action")
    if not agent.network.environment.driver.actions.counts:
        return draw_map(axes, x, y, policy[..., 0], labels, cmap="RdBu_r", vmin=-1, vmax=1)
    count = policy.shape[-1]
    colors = colormaps["viridis"].resampled(count)
    return draw_map(
        axes, x, y, policy.argmax(axis=-1), labels, cmap=colors, vmin=-0.5, vmax=count - 0.5, ticks=range(count)
    )


def plot_successor_field(
    successors: NDArray, centers: NDArray, position: tuple[float, float], *, axes: Axes | None = None
) -> Axes:
    """Plot the row of the successor matrix for the place cell that is nearest to `position`.

    Args:
        successors: M[cell, successor], such as `agent.state["successors"]`.
        centers: `PlaceCells.centers`.
    """
    cell, axis = np.linalg.norm(centers - position, axis=1).argmin(), np.unique(centers[:, 0])
    field = successors[cell].reshape(len(axis), len(axis)).T
    axes = draw_map(
        axes, axis, axis, field.clip(1e-4), ("x (pixels)", "y (pixels)", "Discounted occupancy"), norm="log"
    )
    axes.plot(*centers[cell], "r+")
    return axes
