"""Views for any model. Each function adds a Node to the current network and returns it."""

import html
import time
from collections import deque
from collections.abc import Callable, Sequence

import nengo
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nengo_rl.envs.network import GymnasiumNetwork
from nengo_rl.gui import markup, plots, svg

REFRESH_INTERVAL = 0.05  # Seconds
TRACE_LENGTH = 250  # Time steps
MAX_IMAGE_SIZE = 320  # Pixels
MAX_VARIABLE_COUNT = 12  # Of an observation that is shown as text.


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
        caption = markup.format_text(
            f"{name}: step {driver.step_count:,}, return {markup.format_number(driver.episode_return)}"
        )
        if env.render_mode != "rgb_array":
            values, origin = observation.astype(float), driver.origin or []
            values[: len(origin)] += origin
            values = values[:MAX_VARIABLE_COUNT]
            text = "; ".join(map(markup.format_number, values)) + "; …" * (len(observation) > len(values))
            return markup.format_panel(markup.format_text(f"observation: {text}"), caption)
        image = Image.fromarray(np.asarray(env.render(), np.uint8))
        pixels = np.asarray(image.reduce(-(-max(image.size) // MAX_IMAGE_SIZE)))
        return markup.format_panel(svg.format_svg(svg.format_image(pixels, *image.size), *image.size), caption)

    return add_view(draw_environment, [environment.observation], label)


def add_trace_view(source: nengo.Node, label: str) -> nengo.Node:
    """Show the recent values of a Node, one line per element, on a range that adapts."""
    samples: deque[tuple[float, NDArray]] = deque(maxlen=TRACE_LENGTH)

    def record_sample(t: float, x: NDArray) -> None:
        if samples and t <= samples[-1][0]:  # The simulator was reset.
            samples.clear()
        samples.append((t, x.copy()))

    return add_view(
        lambda x: plots.format_line_plot([value for _, value in samples], f"last {len(samples)} steps"),
        [source],
        label,
        record_sample,
    )


def add_bar_view(source: nengo.Node, label: str, low: float = 0.0, high: float = 1.0) -> nengo.Node:
    """Show one bar per element of a Node's output."""
    return add_view(lambda x: plots.format_bar_plot(x, low, high), [source], label)


def add_return_view(environment: GymnasiumNetwork, label: str = "Episode returns") -> nengo.Node:
    """Show the return of every episode since the last reset."""

    def draw_returns(_: NDArray) -> str:
        returns = environment.episode_returns
        return plots.format_line_plot(returns, f"episodes 1 to {len(returns):,}" if returns else "no episode has ended")

    return add_view(draw_returns, [environment.reward], label)
