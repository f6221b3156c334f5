"""The files of one run."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from nengo_rl.runtime import checkpoint
from nengo_rl.runtime.files import write_atomic
from nengo_rl.runtime.history import Episode, History

EPISODE_HEADER = "episode,step,return,length,seconds\n"


def format_episode(episode: Episode) -> str:
    return f"{episode.number},{episode.step},{episode.episode_return!r},{episode.length},{episode.seconds:.3f}\n"


class RunDirectory:
    """The paths of a run's files, and the writing of its text files."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.episodes = self.path / "episodes.csv"
        self.checkpoint = self.path / checkpoint.FILE_NAME
        self.learning_curve = self.path / "learning_curve.png"
        self.summary = self.path / "summary.json"
        self._logged_count = 0

    def find_existing_files(self) -> list[Path]:
        paths = (self.config, self.episodes, self.checkpoint, self.learning_curve, self.summary)
        return [path for path in paths if path.exists()]

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory, and keep other runs out of it. The lock ends with the process."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"Another run is using {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def replace_episodes(self, history: History) -> None:
        rows = (format_episode(history[index]) for index in range(len(history)))
        write_atomic(self.episodes, EPISODE_HEADER + "".join(rows))
        self._logged_count = len(history)

    def append_episodes(self, history: History) -> None:
        """Append the episodes of `history` that are not in the file yet."""
        with self.episodes.open("a", newline="") as file:
            file.writelines(format_episode(history[index]) for index in range(self._logged_count, len(history)))
        self._logged_count = len(history)

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomic(self.summary, json.dumps(summary, indent=2, allow_nan=False) + "\n")
