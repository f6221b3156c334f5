"""Views of STQN. Each function adds a Node to the current network and returns it."""

from typing import Any

import nengo
import numpy as np
from numpy.typing import NDArray

from nengo_rl.envs.network import GymnasiumNetwork
from nengo_rl.envs.pong.physics import AGENT_X, TABLE_SIZE
from nengo_rl.gui import markup, svg
from nengo_rl.gui.svg import format_circle
from nengo_rl.gui.views import add_view
from nengo_rl.stqn.network import STQN

PHASE_COLORS = {"past": "#4c9be8", "current": "#ffffff", "future": "#ff6b57"}
TABLE_COLOR, TARGET_COLOR = "#141a24", "#ffd84d"
SILENT_COLOR = "#8a93a3"  # With emergent precession, a cell without a spike has no phase.
ZOOM_RADIUS = 60  # Pixels around the ball.


def format_table(content: str, caption: str) -> str:
    """Return `content`, whose y axis points up, on a table with the HTML `caption` below it."""
    background = svg.format_rectangle(0, 0, TABLE_SIZE, TABLE_SIZE, TABLE_COLOR)
    group = f'<g transform="matrix(1 0 0 -1 0 {TABLE_SIZE})">{content}</g>'
    flipped = f'<svg width="{TABLE_SIZE}" height="{TABLE_SIZE}">{group}</svg>'
    return markup.format_panel(svg.format_svg(background + flipped, TABLE_SIZE, TABLE_SIZE), caption)


def format_surroundings(circles: str, ball: NDArray, caption: str) -> str:
    """Return `circles`, magnified around the ball, with a line in its direction of travel."""
    zoom, (x, y, velocity_x, velocity_y) = TABLE_SIZE / (2 * ZOOM_RADIUS), ball
    marker = format_circle((x, y), 1.8, TARGET_COLOR) + svg.format_line(
        [(x, y), (x + 2 * velocity_x, y + 2 * velocity_y)], TARGET_COLOR
    )
    return format_table(
        f'<g transform="scale({zoom}) translate({ZOOM_RADIUS - x:.1f} {ZOOM_RADIUS - y:.1f})">{circles}{marker}</g>',
        caption,
    )


def add_table_view(environment: GymnasiumNetwork, stqn: STQN, label: str = "Table") -> nengo.Node:
    """Show the game, its score and the predicted arrival point."""
    pong: Any = environment.env.unwrapped

    def draw_table(x: NDArray) -> str:
        content = "".join(
            svg.format_rectangle(left - width, bottom - height, 2 * width, 2 * height, f"rgb{color}")
            for left, bottom, width, height, color in pong.get_rectangles()
        )
        caption = markup.format_text(f"opponent {pong.game.opponent_points} : {pong.game.agent_points} agent ")
        return format_table(
            content + format_circle((AGENT_X, x[0]), 5, TARGET_COLOR, 0.8),
            caption + markup.format_legend_entry("prediction", TARGET_COLOR),
        )

    return add_view(draw_table, [stqn.pfc.target], label)


def add_phase_view(stqn: STQN, label: str = "Place cells by theta phase") -> nengo.Node:
    """Show the cells around the ball in the color of their phase; those that spike are large."""
    centers, colors = stqn.place_cells.centers, [*PHASE_COLORS.values(), SILENT_COLOR]
    legend = "".join(markup.format_legend_entry(name, color) for name, color in PHASE_COLORS.items())

    def draw_phases(x: NDArray) -> str:
        spikes, phases = x[4:].reshape(2, -1)
        circles = "".join(
            format_circle(
                centers[cell], 4 if spikes[cell] else 1, colors[int(phases[cell])], 1 if spikes[cell] else 0.5
            )
            for cell in np.flatnonzero(np.abs(centers - x[:2]).max(axis=1) < ZOOM_RADIUS)
        )
        return format_surroundings(circles, x[:4], legend)

    return add_view(draw_phases, [stqn.theta.stimulus, stqn.theta.spikes, stqn.theta.phases], label)


def add_successor_view(stqn: STQN, label: str = "Successor field") -> nengo.Node:
    """Show the spike probability of each place cell: the successors of the current cells."""
    centers = stqn.place_cells.centers

    def draw_field(x: NDArray) -> str:
        rates = x[4:]
        circles = "".join(
            format_circle(centers[cell], 4.5, "#6fe3b0", rates[cell] ** 0.4) for cell in np.flatnonzero(rates)
        )
        return format_surroundings(circles, x[:4], markup.format_text("spike probability around the ball"))

    return add_view(draw_field, [stqn.place_cells.input, stqn.place_cells.rates], label)


def add_vote_view(stqn: STQN, label: str = "PFC vote") -> nengo.Node:
    """Show the population vote for each arrival height, and its maximum."""

    def draw_votes(x: NDArray) -> str:
        widths = 20 + 280 * (x[1:] - x[1:].min()) / (np.ptp(x[1:]) or 1)
        content = svg.format_line(zip(widths, stqn.pfc.action_points, strict=True), "#6fe3b0") + format_circle(
            (300, x[0]), 5, TARGET_COLOR
        )
        return format_table(content, markup.format_text("votes (across) for each height (up)"))

    return add_view(draw_votes, [stqn.pfc.target, stqn.pfc.votes], label)
