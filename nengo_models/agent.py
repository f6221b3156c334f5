"""The agent and its errors."""

from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.training import DivergenceError

__all__ = ["Agent", "DivergenceError"]
