"""SVG fragments. Coordinates are in a box of WIDTH by HEIGHT unless stated; all text is escaped."""

import base64
import html
import io
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

WIDTH, HEIGHT, MARGIN = 300, 150, 42
COLOR = "#1c73b3"
STYLE = "width:100%; height:calc(100% - 30px); margin-top:30px"  # Leaves room for the label.
MAX_POINT_COUNT = 300


def format_svg(content: str, width: float = WIDTH, height: float = HEIGHT) -> str:
    return (
        f'<svg style="{STYLE}" viewBox="0 0 {width} {height}" font-size="12" font-family="sans-serif">{content}</svg>'
    )


def format_text(x: float, y: float, text: str, anchor: str = "start", color: str = "#333") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{color}">{html.escape(text)}</text>'


def format_rectangle(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{color}"/>'


def format_line(points: Iterable[tuple[float, float]], color: str = COLOR) -> str:
    coordinates = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline fill="none" stroke="{color}" stroke-width="1.3" points="{coordinates}"/>'


def format_image(pixels: NDArray, x: float, y: float, width: float, height: float) -> str:
    """Return an element that stretches an RGB array, of dtype uint8, over a rectangle."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png", compress_level=1)
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<image x="{x}" y="{y}" width="{width}" height="{height}" preserveAspectRatio="none" href="{source}"/>'


def format_line_plot(values: Sequence[float], caption: str) -> str:
    """Return a line plot whose vertical range fits `values`."""
    top, bottom = 8, HEIGHT - 20
    content = format_line([(MARGIN, top), (MARGIN, bottom), (WIDTH, bottom)], "#999") + format_text(
        WIDTH, HEIGHT - 4, caption, "end"
    )
    shown = np.asarray(values, float)[:: len(values) // MAX_POINT_COUNT + 1]
    if len(shown):
        shown = np.resize(shown, max(len(shown), 2))  # One value is drawn as a level line.
        low, high = shown.min(), shown.max()
        heights = bottom - (shown - low) / (high - low or 1) * (bottom - top)
        content += format_line(zip(np.linspace(MARGIN, WIDTH, len(shown)), heights, strict=True))
        content += format_text(MARGIN - 3, top + 4, f"{high:.3g}", "end") + format_text(
            MARGIN - 3, bottom, f"{low:.3g}", "end"
        )
    return format_svg(content)


def format_bar_plot(values: NDArray, low: float, high: float) -> str:
    """Return one numbered bar per value, drawn from zero."""
    top, bottom, step = 8, HEIGHT - 20, (WIDTH - MARGIN) / len(values)
    content = format_line([(MARGIN, top), (MARGIN, bottom)], "#999")
    content += format_text(MARGIN - 3, top + 4, f"{high:g}", "end") + format_text(MARGIN - 3, bottom, f"{low:g}", "end")
    zero, *ends = np.interp([0, *values], (low, high), (bottom, top))
    for index, end in enumerate(ends):
        content += format_rectangle(MARGIN + (index + 0.15) * step, min(zero, end), 0.7 * step, abs(end - zero), COLOR)
        content += format_text(MARGIN + (index + 0.5) * step, HEIGHT - 4, str(index), "middle")
    return format_svg(content)
