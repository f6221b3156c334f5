"""The record of completed episodes."""

from nengo_rl.runtime.history import Episode, History

__all__ = ["Episode", "History"]
