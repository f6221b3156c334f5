"""Creation and labelling of axes."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

MAP_SIZE = (5.2, 4.2)  # Inches


def resolve_axes(axes: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return `axes`, or those of a new figure that needs no display. `size` is in inches."""
    return axes or Figure(figsize=size, layout="constrained").add_subplot()


def set_labels(axes: Axes, x_label: str, y_label: str) -> Axes:
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    return axes


def draw_map(axes: Axes | None, x: NDArray, y: NDArray, values: NDArray, labels: tuple[str, ...], **style: Any) -> Axes:
    """Draw `values`, (y, x), with the labels of the x axis, the y axis and the color bar."""
    axes = resolve_axes(axes, MAP_SIZE)
    ticks = style.pop("ticks", None)
    mesh = axes.pcolormesh(x, y, values, shading="nearest", rasterized=True, **style)
    axes.locator_params("x", nbins=6)  # More labels with two decimals would overlap.
    axes.figure.colorbar(mesh, ax=axes, label=labels[2], ticks=ticks)
    return set_labels(axes, labels[0], labels[1])
