"""The Pong variant of the STQN paper. See docs/pong.md."""
