"""The spiking actor-critic in Nengo GUI. Press the play button."""

import nengo

from nengo_rl import gui

# An environment id or a run directory, and any settings.
model = gui.create_model("CartPole-v1")
environment, encoder = model.environment, model.encoder
actor_critic, cells = model.actor_critic, encoder.ensemble
cells.label = "Spikes"
is_discrete = bool(environment.driver.actions.counts)

with model:
    with nengo.Network("Controls") as controls:
        learning, rate_scale, speed = gui.add_controls(
            actor_critic.learning_scale,
            steps_per_second=300,
        )
    with nengo.Network("Views") as views:
        scene = gui.add_environment_view(environment)
        returns = gui.add_return_view(environment)
        fields = gui.add_firing_field_view(encoder, state=gui.get_trained_state(model))
        value = gui.add_trace_view(actor_critic.value, "Value")
        error = gui.add_trace_view(actor_critic.td_error, "TD error")
        policy = gui.add_bar_view(
            actor_critic.policy,
            "Action probabilities" if is_discrete else "Mean action",
            low=0 if is_discrete else -1,
        )

gui.configure_page(globals())
