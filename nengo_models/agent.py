"""The agent and its errors."""

from nengo_rl.runtime.agent import Agent, DivergenceError

__all__ = ["Agent", "DivergenceError"]
