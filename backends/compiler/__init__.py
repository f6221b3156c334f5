"""Translation of a built Nengo model into one JAX loop. See docs/architecture.md."""
