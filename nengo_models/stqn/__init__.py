"""The spacetime Q-network (STQN) of Yang, Lee and Lee. See docs/stqn.md."""
