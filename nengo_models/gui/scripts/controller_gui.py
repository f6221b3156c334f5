"""Any controller in Nengo GUI. Press the play button."""

import nengo

from nengo_rl import gui

# An environment id or a run directory, and any settings.
model = gui.create_model("CartPole-v1")
environment = model.environment

with model:
    with nengo.Network("Controls") as controls:
        (speed,) = gui.add_controls(steps_per_second=300)
    with nengo.Network("Views") as views:
        scene = gui.add_environment_view(environment)
        returns = gui.add_return_view(environment)
        action = gui.add_trace_view(model.action, "Action")

gui.configure_page(globals())
