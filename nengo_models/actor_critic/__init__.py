"""The spiking actor-critic. See docs/actor-critic.md."""
