"""STQN playing Pong in Nengo GUI. Press the play button."""

import nengo

from nengo_rl import gui

# An environment id or a run directory, and any settings.
model = gui.create_model("nengo_rl/PongMidHard-v0", model="stqn")
environment, stqn = model.environment, model.stqn

with model:
    with nengo.Network("Controls") as controls:
        learning, rate_scale, speed = gui.add_controls(
            stqn.learning_scale,
            steps_per_second=120,
        )
    with nengo.Network("Views") as views:
        scene = gui.add_table_view(environment, stqn)
        votes = gui.add_vote_view(stqn)
        phases = gui.add_phase_view(stqn)
        successors = gui.add_successor_view(stqn)
        returns = gui.add_return_view(environment, "Score of each game")

gui.configure_page(globals())
