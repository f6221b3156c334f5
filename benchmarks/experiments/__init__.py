"""The experiment files of `nengo-rl reproduce`."""
