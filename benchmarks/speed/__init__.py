"""Speed and memory measurements. See docs/results.md for the commands."""
