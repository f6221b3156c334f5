"""The record of completed training episodes."""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SOLVED_WINDOW = 20
BASE_COLUMNS = {"step": "q", "return": "d", "length": "q", "seconds": "d"}


def compute_running_mean(values: NDArray, window: int) -> NDArray:
    """Return the mean of the last `window` values at each index; of fewer at the start."""
    sums = np.concatenate([np.zeros(window), np.cumsum(values)])
    return (sums[window:] - sums[:-window]) / np.minimum(np.arange(1, len(values) + 1), window)


class Episode(NamedTuple):
    """A completed episode. `step` and `seconds` are the run's totals at its end, in CPU time."""

    number: int
    step: int
    episode_return: float
    length: int
    seconds: float
    metrics: Mapping[str, float]


class History:
    """Episodes in order, stored by column: step, return, length, seconds, and any metrics."""

    def __init__(self, columns: Mapping[str, NDArray] | None = None) -> None:
        self._columns: dict[str, array] = {name: array(code) for name, code in BASE_COLUMNS.items()}
        for name, values in (columns or {}).items():
            self._columns[name] = array(BASE_COLUMNS.get(name, "d"), values.tolist())

    def __len__(self) -> int:
        return len(self._columns["step"])

    def __getitem__(self, index: int) -> Episode:
        index = range(len(self))[index]
        step, episode_return, length, seconds = (self._columns[name][index] for name in BASE_COLUMNS)
        metrics = {name: column[index] for name, column in self._columns.items() if name not in BASE_COLUMNS}
        return Episode(index + 1, step, episode_return, length, seconds, metrics)

    def append(
        self, step: int, episode_return: float, length: int, seconds: float, metrics: Mapping[str, float]
    ) -> None:
        row = dict(zip(BASE_COLUMNS, (step, episode_return, length, seconds), strict=True)) | dict(metrics)
        for name in [name for name in row if name not in self._columns]:
            self._columns[name] = array("d", [np.nan] * len(self))
        for name, column in self._columns.items():
            column.append(row.get(name, np.nan))

    @property
    def columns(self) -> dict[str, NDArray]:
        return {name: np.array(column) for name, column in self._columns.items()}

    @property
    def returns(self) -> NDArray:
        return np.array(self._columns["return"])

    @property
    def steps(self) -> NDArray:
        return np.array(self._columns["step"])

    @property
    def mean_return(self) -> float | None:
        """The mean return of the last 20 episodes, or None before the first."""
        returns = self._columns["return"][-SOLVED_WINDOW:]
        return sum(returns) / len(returns) if returns else None

    def is_solved(self, threshold: float, episode_count: int | None = None) -> bool:
        """Return whether the mean return of the last 20 of `episode_count` episodes, or of all, reaches `threshold`."""
        stop = len(self) if episode_count is None else episode_count
        returns = self._columns["return"][max(stop - SOLVED_WINDOW, 0) : stop]
        return len(returns) == SOLVED_WINDOW and sum(returns) / SOLVED_WINDOW >= threshold

    def find_solved_step(self, threshold: float) -> int | None:
        """Return the step at which `is_solved(threshold)` first held."""
        steps = enumerate(self._columns["step"], 1)
        return next((step for count, step in steps if self.is_solved(threshold, count)), None)
