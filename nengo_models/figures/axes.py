"""Creation of axes."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def resolve_axes(axes: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return `axes`, or those of a new figure that needs no display. `size` is in inches."""
    return axes or Figure(figsize=size, layout="constrained").add_subplot()
