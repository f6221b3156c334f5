"""Views and controls for Nengo GUI. See docs/gui.md."""

from nengo_rl.gui.controls import add_controls
from nengo_rl.gui.firing_fields import add_firing_field_view
from nengo_rl.gui.page import configure_page, create_model, get_trained_state
from nengo_rl.gui.pong_views import add_phase_view, add_successor_view, add_table_view, add_vote_view
from nengo_rl.gui.views import add_bar_view, add_environment_view, add_return_view, add_trace_view, add_view

__all__ = [
    "add_bar_view",
    "add_controls",
    "add_environment_view",
    "add_firing_field_view",
    "add_phase_view",
    "add_return_view",
    "add_successor_view",
    "add_table_view",
    "add_trace_view",
    "add_view",
    "add_vote_view",
    "configure_page",
    "create_model",
    "get_trained_state",
]
