"""Standard behavioral tasks in physical units. See docs/tasks.md."""
