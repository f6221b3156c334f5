"""The HTML around a drawing. Its text is escaped, keeps its size in a small view, and wraps."""

import html
from collections.abc import Iterable

import numpy as np

MAX_DIGIT_COUNT = 17  # Significant digits that distinguish any two floats.


def format_number(value: float, digit_count: int = 3) -> str:
    """Return `value` with at least `digit_count` significant digits; an exponent only if it is extreme."""
    if not 1e-4 <= abs(value) < 1e7:
        return f"{value + 0.0:.{digit_count}g}"
    text = f"{value:,.{max(digit_count - 1 - int(np.floor(np.log10(abs(value)))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_limits(low: float, high: float) -> tuple[str, str]:
    """Return the shortest labels that differ if `low` and `high` do."""
    labels = ((format_number(low, count), format_number(high, count)) for count in range(3, MAX_DIGIT_COUNT + 1))
    return next((pair for pair in labels if pair[0] != pair[1]), (format_number(low), format_number(high)))


def format_text(text: str, style: str = "") -> str:
    return f'<span style="{style}">{html.escape(text)}</span>'


def format_legend_entry(text: str, color: str) -> str:
    dot = f"display:inline-block; width:.8em; height:.8em; border-radius:50%; border:1px solid #555; background:{color}"
    return f'<span style="white-space:nowrap; margin:0 .25em"><span style="{dot}"></span> {format_text(text)}</span> '


def format_figure(drawing: str, caption: str) -> str:
    """Return the HTML `drawing` above the HTML `caption`, filling the parent."""
    return (
        '<div style="position:absolute; inset:0; display:flex; flex-direction:column">'
        f'<div style="flex:1; position:relative">{drawing}</div>'
        f'<div style="text-align:center; overflow-wrap:anywhere; padding-top:2px">{caption}</div></div>'
    )


def format_row(figures: Iterable[str]) -> str:
    cells = "".join(f'<div style="flex:1; position:relative">{figure}</div>' for figure in figures)
    return f'<div style="position:absolute; inset:0; display:flex; gap:6px">{cells}</div>'


def format_panel(drawing: str, caption: str) -> str:
    """Return the HTML of a whole view: a figure below the label that Nengo GUI draws."""
    return (
        '<div style="position:absolute; inset:1.8em 4px 0"><div style="font-size:max(12px, .8em); line-height:1.25">'
        f"{format_figure(drawing, caption)}</div></div>"
    )
