"""The command line, and the tools for running experiments."""
