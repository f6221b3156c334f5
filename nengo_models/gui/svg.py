"""SVG shapes. They scale with their view, so they hold no text; `markup` adds that."""

import base64
import io
from collections.abc import Iterable, Sequence

from numpy.typing import NDArray
from PIL import Image

COLOR = "#1c73b3"


def format_svg(content: str, width: float, height: float, *, is_stretched: bool = False) -> str:
    """Return a drawing of `width` by `height` units that fills its parent, or the bottom of it."""
    aspect_ratio, overflow = ("none", "visible") if is_stretched else ("xMidYMax", "hidden")
    return (
        f'<svg style="position:absolute; left:0; top:0; width:100%; height:100%; overflow:{overflow}" '
        f'viewBox="0 0 {width} {height}" preserveAspectRatio="{aspect_ratio}">{content}</svg>'
    )


def format_rectangle(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.2f}" y="{y:.2f}" width="{width:.2f}" height="{height:.2f}" fill="{color}"/>'


def format_circle(center: Sequence[float], radius: float, color: str, opacity: float = 1.0) -> str:
    return (
        f'<circle cx="{center[0]:.1f}" cy="{center[1]:.1f}" r="{radius:.1f}" fill="{color}" opacity="{opacity:.2f}"/>'
    )


def format_line(points: Iterable[tuple[float, float]], color: str = COLOR) -> str:
    coordinates = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline fill="none" stroke="{color}" stroke-width="1.3" stroke-linejoin="round" '
        f'vector-effect="non-scaling-stroke" points="{coordinates}"/>'
    )


def format_image(pixels: NDArray, width: float, height: float, *, is_smooth: bool = True) -> str:
    """Return an element that stretches an RGB array, of dtype uint8, to `width` by `height`."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png", compress_level=1)
    return (
        f'<image width="{width}" height="{height}" preserveAspectRatio="none" '
        f'style="image-rendering:{"auto" if is_smooth else "pixelated"}" '
        f'href="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"/>'
    )
