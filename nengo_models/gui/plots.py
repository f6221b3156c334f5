"""Line and bar plots as HTML."""

import itertools

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nengo_rl.gui import markup, svg

SIZE = 1000  # Width and height of the plot area, in SVG units.
MAX_INTERVAL_COUNT = 300
MAX_BAR_LABEL_COUNT = 8
LINE_COLORS = (svg.COLOR, "#039f74", "#d65e00", "#cd79a7", "#8c6d1f", "#56b4ea")


def format_axes(shapes: str, low: float, high: float, footer: str) -> str:
    """Return a view of `shapes`. The column of the labels `low` and `high` is as wide as they are."""
    labels = dict.fromkeys(markup.format_limits(low, high)[::-1]) if np.isfinite(low) else {}
    alignment = "space-between" if len(labels) == 2 else "center"
    return markup.format_panel(
        '<div style="position:absolute; inset:0; display:grid; grid-template:1fr auto / auto 1fr; gap:2px 4px">'
        f'<div style="display:flex; flex-direction:column; justify-content:{alignment}; text-align:right">'
        f"{''.join(markup.format_text(label, 'white-space:nowrap') for label in labels)}</div>"
        '<div style="position:relative; margin:.6em 0; border-left:1px solid #999">'
        f"{svg.format_svg(shapes, SIZE, SIZE, is_stretched=True)}</div>"
        f'<div style="grid-column:2; position:relative; min-height:1.25em; text-align:center">{footer}</div></div>',
        "",
    )


def select_extremes(values: NDArray) -> NDArray:
    """Return the indices of both ends, and of the minimum and maximum in each of MAX_INTERVAL_COUNT intervals."""
    length = -(-len(values) // MAX_INTERVAL_COUNT)
    intervals = np.pad(values, (0, -len(values) % length), "edge").reshape(-1, length)
    starts = length * np.arange(len(intervals))
    return np.unique(np.r_[0, len(values) - 1, starts + intervals.argmin(axis=1), starts + intervals.argmax(axis=1)])


def format_line_plot(values: ArrayLike, caption: str) -> str:
    """Return one line per column of `values`, on a range that fits the finite ones. A constant is centered."""
    rows = np.asarray(values, float)
    finite = rows[np.isfinite(rows)]
    if not finite.size:
        return format_axes("", np.nan, np.nan, markup.format_text(caption))
    rows = rows.reshape(len(rows), -1).repeat(2 if len(rows) == 1 else 1, axis=0)  # One row is a level line.
    low, high, lines = finite.min(), finite.max(), ""
    for column, color in zip(rows.T, itertools.cycle(LINE_COLORS)):
        if (indices := np.flatnonzero(np.isfinite(column))).size:
            indices = indices[select_extremes(column[indices])]
            depths = (high - column[indices]) / (high - low) if high > low else np.full(len(indices), 0.5)
            lines += svg.format_line((SIZE * np.c_[indices / (len(rows) - 1), depths]).tolist(), color)
    return format_axes(lines, low, high, markup.format_text(caption))


def format_bar_plot(values: NDArray, low: float, high: float) -> str:
    """Return one numbered bar per value, drawn from zero. The range grows to include the finite values."""
    values = np.where(np.isfinite(values), values, 0)
    low, high, width = min(low, values.min()), max(high, values.max()), SIZE / len(values)
    zero, *ends = np.interp([0, *values], (low, high), (SIZE, 0))
    bars = "".join(
        svg.format_rectangle((index + 0.15) * width, min(zero, end), 0.7 * width, abs(end - zero), svg.COLOR)
        for index, end in enumerate(ends)
    )
    numbers = "".join(
        markup.format_text(
            str(index), f"position:absolute; left:{(index + 0.5) / len(values):.1%}; transform:translateX(-50%)"
        )
        for index in range(0, len(values), -(-len(values) // MAX_BAR_LABEL_COUNT))
    )
    return format_axes(bars + svg.format_line([(0, zero), (SIZE, zero)], "#999"), low, high, numbers)
