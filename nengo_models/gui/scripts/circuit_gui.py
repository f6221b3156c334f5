"""The circuit model in Nengo GUI. Press the play button."""

import nengo

from nengo_rl import gui

# An environment id or a run directory, and any settings.
model = gui.create_model("nengo_rl/WaterMaze-v0", model="circuit")
environment, encoder, boundary = model.environment, model.encoder, model.boundary
critic, dopamine, actor = model.critic, model.dopamine, model.actor
critic_cells, dopamine_cells, actor_cells = critic.ensemble, dopamine.ensemble, actor.ensemble

with model:
    with nengo.Network("Controls") as controls:
        (speed,) = gui.add_controls(steps_per_second=1000)
    with nengo.Network("Views") as views:
        scene = gui.add_environment_view(environment)
        returns = gui.add_return_view(environment)
        value = gui.add_trace_view(critic.value, "Value")
        error = gui.add_trace_view(dopamine.td_error, "TD error")

gui.configure_page(globals())
