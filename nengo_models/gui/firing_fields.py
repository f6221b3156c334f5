"""The view of an encoder's firing fields."""

from collections.abc import Mapping

import nengo
import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray

from nengo_rl.encoders import Encoder
from nengo_rl.figures.slices import create_slice
from nengo_rl.gui import markup, svg
from nengo_rl.gui.views import add_view

SIZE = 100  # Width and height of a field, in SVG units.
EXTENT = 4.0  # Scale units on each side of the mean.
MAP_RESOLUTION, CURVE_RESOLUTION = 40, 1000  # Most samples per variable, for two variables and for one.
MIN_CANDIDATE_COUNT = 50
ROUGHNESS_QUANTILES = (0.3, 0.8, 0.98)


def select_cells(fields: NDArray) -> NDArray:
    """Return the cells of a coarse, a medium and a fine field. `fields` has the axes (y, x, cell)."""
    deviations = fields.std(axis=(0, 1))
    varying_count = np.count_nonzero(np.ptp(fields, axis=(0, 1)))
    candidates = np.argsort(-deviations, kind="stable")[
        : min(varying_count, max(MIN_CANDIDATE_COUNT, len(deviations) // 5))
    ]
    if len(candidates) <= len(ROUGHNESS_QUANTILES):
        return candidates
    roughness = np.abs(np.diff(fields[..., candidates], axis=1)).sum(axis=(0, 1))
    # Each rank has its own offset, so that no cell is selected twice.
    ranks = (np.array(ROUGHNESS_QUANTILES) * (len(candidates) - 2)).astype(int) + np.arange(3)
    return candidates[np.argsort(roughness, kind="stable")][ranks]


def format_field(field: NDArray, is_smooth: bool) -> str:
    """Return a field whose peak is 1: an image for two variables, or a tuning curve for one."""
    if len(field) > 1:
        return svg.format_image(colormaps["viridis"](field[::-1], bytes=True)[..., :3], SIZE, SIZE, is_smooth=is_smooth)
    edges = np.linspace(0, SIZE, field.size + 1).repeat(2)[1:-1]
    return svg.format_rectangle(0, 0, SIZE, SIZE, "#f2f2f2") + svg.format_line(
        zip(edges, SIZE * (0.95 - 0.9 * field[0].repeat(2)), strict=True)
    )


def compute_coordinate(value: float, axis: NDArray) -> float:
    """Return the center, in SVG units, of the pixel that shows `value`."""
    return SIZE * (float(np.interp(value, axis, np.arange(len(axis)))) + 0.5) / len(axis)


def add_firing_field_view(
    encoder: Encoder, label: str = "Firing fields", *, state: Mapping[str, NDArray] | None = None
) -> nengo.Node:
    """Show the fields of three cells over the first two input variables, or the only one, and the current input.

    Args:
        state: The learned arrays of a trained agent, for an encoder whose tuning is plastic.
    """
    is_map = encoder.input_size > 1
    grid = create_slice(encoder, (0, 1), EXTENT, MAP_RESOLUTION if is_map else CURVE_RESOLUTION)
    fields = grid.reshape_values(encoder.compute_rates(grid.rows, state))
    drawings = {
        cell: format_field(fields[..., cell] / fields[..., cell].max(), encoder.dimensions > 1)
        for cell in select_cells(fields)
    }
    axes = "variables 0 (across) and 1 (up)" if is_map else "rate (up) over variable 0 (across)"
    caption = markup.format_text(axes if drawings else "no cell varies over the first variables")
    caption += " " + markup.format_legend_entry("input", "red")

    def draw_fields(x: NDArray) -> str:
        top = SIZE - compute_coordinate(x[1], grid.y) if is_map else 0.95 * SIZE
        dot = svg.format_circle((compute_coordinate(x[0], grid.x), top), 4, "red")
        figures = (
            markup.format_figure(svg.format_svg(drawing + dot, SIZE, SIZE), markup.format_text(f"cell {cell}"))
            for cell, drawing in drawings.items()
        )
        return markup.format_panel(markup.format_row(figures), caption)

    return add_view(draw_fields, [encoder.scaled], label)
