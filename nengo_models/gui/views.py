"""Views for any model. Each function adds a Node to the current network and returns it."""

import html
import time
from collections import deque
from collections.abc import Callable, Sequence

import nengo
import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image

from nengo_rl.encoders import Encoder
from nengo_rl.envs.network import GymnasiumNetwork
from nengo_rl.figures.slices import create_slice
from nengo_rl.gui import svg

REFRESH_INTERVAL = 0.05  # Seconds
TRACE_LENGTH = 250  # Time steps
MAX_IMAGE_SIZE = 320  # Pixels


class View:
    """The function of a Node, whose `_nengo_html_` is redrawn at most every REFRESH_INTERVAL."""

    def __init__(self, draw: Callable[[NDArray], str], record: Callable[[float, NDArray], None] | None) -> None:
        self._nengo_html_, self._draw, self._record, self._draw_time = "", draw, record, -np.inf

    def __call__(self, t: float, x: NDArray | None = None) -> None:
        x = np.zeros(0) if x is None else x
        if self._record:
            self._record(t, x)
        if time.monotonic() - self._draw_time >= REFRESH_INTERVAL:
            self._nengo_html_, self._draw_time = self._draw(x), time.monotonic()


def add_view(
    draw: Callable[[NDArray], str],
    sources: Sequence[nengo.Node],
    label: str,
    record: Callable[[float, NDArray], None] | None = None,
) -> nengo.Node:
    """Add a view that shows the HTML `draw(x)`, where x concatenates the outputs of `sources`.

    Args:
        record: Called with the time and x on every time step.
    """
    # The GUI writes labels into the page as HTML.
    node = nengo.Node(
        View(draw, record), size_in=sum(source.size_out for source in sources), size_out=0, label=html.escape(label)
    )
    start = 0
    for source in sources:
        nengo.Connection(source, node[start : start + source.size_out], synapse=None)
        start += source.size_out
    return node


def add_environment_view(environment: GymnasiumNetwork, label: str = "Environment") -> nengo.Node:
    """Show the rendered environment, or its observation if its render mode is not "rgb_array"."""
    env, driver = environment.env, environment.driver
    name = env.spec.id if env.spec else type(env.unwrapped).__name__

    def draw_environment(observation: NDArray) -> str:
        caption = f"{name}: step {driver.step_count:,}, return {driver.episode_return:.4g}"
        if env.render_mode != "rgb_array":
            return svg.format_svg(
                svg.format_text(0, 20, caption) + svg.format_text(0, 50, np.array2string(observation[:6], precision=2))
            )
        pixels = np.asarray(env.render(), np.uint8)
        factor, height = -(-max(pixels.shape) // MAX_IMAGE_SIZE), round(svg.WIDTH * pixels.shape[0] / pixels.shape[1])
        image = svg.format_image(np.asarray(Image.fromarray(pixels).reduce(factor)), 0, 0, svg.WIDTH, height)
        return svg.format_svg(
            image + svg.format_text(svg.WIDTH / 2, height + 14, caption, "middle"), svg.WIDTH, height + 18
        )

    return add_view(draw_environment, [environment.observation], label)


def add_trace_view(source: nengo.Node, label: str) -> nengo.Node:
    """Show the recent values of a scalar Node, on a range that adapts."""
    samples: deque[tuple[float, float]] = deque(maxlen=TRACE_LENGTH)

    def record_sample(t: float, x: NDArray) -> None:
        if samples and t <= samples[-1][0]:  # The simulator was reset.
            samples.clear()
        samples.append((t, x[0]))

    return add_view(
        lambda x: svg.format_line_plot([value for _, value in samples], f"last {len(samples)} steps"),
        [source],
        label,
        record_sample,
    )


def add_bar_view(source: nengo.Node, label: str, low: float = 0.0, high: float = 1.0) -> nengo.Node:
    """Show one bar per element of a Node's output."""
    return add_view(lambda x: svg.format_bar_plot(x, low, high), [source], label)


def add_return_view(environment: GymnasiumNetwork, label: str = "Episode returns") -> nengo.Node:
    """Show the return of every episode since the last reset."""

    def draw_returns(_: NDArray) -> str:
        returns = environment.episode_returns
        return svg.format_line_plot(returns, f"episodes 1 to {len(returns)}" if returns else "no episode has ended")

    return add_view(draw_returns, [environment.reward], label)


def add_firing_field_view(encoder: Encoder, label: str = "Firing fields") -> nengo.Node:
    """Show the fields of three cells over the first two input variables, and the current input."""
    grid, size, gap = create_slice(encoder, (0, 1), extent=4.0, resolution=40), 94, 9
    fields = grid.reshape_values(encoder.compute_rates(grid.rows))
    # Of the cells that vary most over this slice, take a coarse, a medium and a fine field.
    candidates = np.argsort(-fields.std(axis=(0, 1)))[: max(3, encoder.neuron_count // 5)]
    candidates = candidates[np.argsort(np.abs(np.diff(fields[..., candidates], axis=1)).sum(axis=(0, 1)))]
    background = svg.format_text(svg.WIDTH / 2, size + 32, "variables 0 (across) and 1 (up); dot: input", "middle")
    for index, cell in enumerate(candidates[(np.array([0.3, 0.8, 0.98]) * len(candidates)).astype(int)]):
        pixels = colormaps["viridis"](fields[::-1, :, cell] / encoder.max_rate, bytes=True)[..., :3]
        background += svg.format_image(pixels, index * (size + gap), 0, size, size)
        background += svg.format_text(index * (size + gap) + size / 2, size + 14, f"cell {cell}", "middle")

    def draw_fields(x: NDArray) -> str:
        left, top = np.interp(x[0], grid.x[[0, -1]], (0, size)), np.interp(x[1:2].sum(), grid.y[[0, -1]], (size, 0))
        dots = (
            f'<circle cx="{index * (size + gap) + left:.1f}" cy="{top:.1f}" r="3" fill="red"/>' for index in range(3)
        )
        return svg.format_svg(background + "".join(dots), svg.WIDTH, size + 36)

    return add_view(draw_fields, [encoder.scaled], label)
