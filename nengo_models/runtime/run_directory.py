"""The files of one run."""

import itertools
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from nengo_rl.runtime import checkpoint
from nengo_rl.runtime.episode_log import format_episodes, format_header, read_columns
from nengo_rl.runtime.files import TEMPORARY_SUFFIX, write_atomic
from nengo_rl.runtime.history import History


class RunDirectory:
    """The paths of a run's files, and the reading and writing of its text files."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.episodes = self.path / "episodes.csv"
        self.checkpoint = self.path / checkpoint.FILE_NAME
        self.learning_curve = self.path / "learning_curve.png"
        self.summary = self.path / "summary.json"
        self.error = self.path / "error.txt"
        self.tensorboard = self.path / "tensorboard"
        self._logged_count = 0
        self._metric_names: list[str] = []

    def find_existing_files(self) -> list[Path]:
        paths = (self.config, self.episodes, self.checkpoint, self.learning_curve, self.tensorboard, self.summary)
        return [path for path in paths if path.exists()]

    def find_recording_path(self) -> Path:
        """Return the first of recording.npz, recording-2.npz and so on that does not exist."""
        paths = (self.path / f"recording{f'-{number}' if number > 1 else ''}.npz" for number in itertools.count(1))
        return next(path for path in paths if not path.exists())

    def has_episodes(self) -> bool:
        return bool(read_columns(self.episodes))

    def remove_results(self) -> None:
        """Remove every file of the run but its configuration."""
        for path in (self.summary, self.error, self.learning_curve, self.episodes, self.checkpoint):
            path.unlink(missing_ok=True)
        if self.tensorboard.exists():
            shutil.rmtree(self.tensorboard)

    def remove_failure_files(self) -> None:
        """Remove the traceback of a failed run, and the temporary files of a killed one."""
        for path in (self.error, *self.path.glob(f".*{TEMPORARY_SUFFIX}")):
            path.unlink(missing_ok=True)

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
        names = list(history[-1].metrics) if history else []
        episodes = (history[index] for index in range(len(history)))
        write_atomic(self.episodes, format_header(names) + format_episodes(episodes, names))
        self._logged_count, self._metric_names = len(history), names

    def append_episodes(self, history: History) -> None:
        """Append the episodes of `history` that are not in the file yet, or rewrite it for a new metric."""
        if history and list(history[-1].metrics) != self._metric_names:
            self.replace_episodes(history)
        episodes = (history[index] for index in range(self._logged_count, len(history)))
        with self.episodes.open("a", newline="") as file:
            file.write(format_episodes(episodes, self._metric_names))
        self._logged_count = len(history)

    def read_summary(self) -> dict[str, Any]:
        """Return the summary, which is empty if there is none."""
        try:
            summary = json.loads(self.summary.read_bytes()) if self.summary.exists() else {}
        except ValueError as error:
            raise ValueError(f"{self.summary} is not valid JSON: {error}") from None
        if not isinstance(summary, dict):
            raise ValueError(f"{self.summary} must hold a JSON object, got {type(summary).__name__}")
        return summary

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomic(self.summary, json.dumps(summary, indent=2, allow_nan=False) + "\n")
