"""The value of one run that is compared: the mean of a column of episodes.csv over some episodes."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nengo_rl.runtime.episode_log import PHASE_COLUMN, escape_formula
from nengo_rl.runtime.history import SOLVED_WINDOW


class PhaseMean(NamedTuple):
    """`value` is NaN if no episode has a finite value; `missing_count` episodes have none."""

    value: float
    missing_count: int


def parse_episodes(text: str) -> slice:
    if text == "all":
        return slice(None)
    if match := re.fullmatch(r"(first|last):([1-9][0-9]{0,17})", text):
        return slice(int(match[2])) if match[1] == "first" else slice(-int(match[2]), None)
    if (match := re.fullmatch(r"([1-9][0-9]{0,17})-([0-9]{1,18})", text)) and int(match[1]) <= int(match[2]):
        return slice(int(match[1]) - 1, int(match[2]))
    raise ValueError(
        f"--episodes must be all, first:N, last:N or FIRST-LAST, with N >= 1 and 1 <= FIRST <= LAST, got {text!r}"
    )


def parse_numbers(cells: Sequence[str]) -> NDArray:
    return np.array([cell or "nan" for cell in cells], float)


def get_phase_name(index: float, names: Sequence[str]) -> str:
    """A name that recurs in the protocol is numbered from its second use."""
    if index not in range(len(names)):
        return f"{index:g}"
    name = names[int(index)]
    use_count = names[: int(index) + 1].count(name)
    return name if use_count == 1 else f"{name} ({use_count})"


class Measure:
    """A column of episodes.csv, and the episodes of each phase over which it is averaged."""

    def __init__(self, column: str = "return", episodes: str = f"last:{SOLVED_WINDOW}") -> None:
        self.column, self.episodes = column, episodes
        self.header, self._selection = escape_formula(column), parse_episodes(episodes)

    def split_values(self, columns: Mapping[str, Sequence[str]], phase_names: Sequence[str]) -> dict[str, NDArray]:
        """Return the values of each phase by name; without a phase column, those of the run under ""."""
        if self.header not in columns:
            return {}
        values = parse_numbers(columns[self.header])
        if PHASE_COLUMN not in columns:
            return {"": values}
        phases = parse_numbers(columns[PHASE_COLUMN])
        return {
            get_phase_name(index, phase_names): values[phases == index]
            for index in np.unique(phases[np.isfinite(phases)]).tolist()
        }

    def compute_means(self, columns: Mapping[str, Sequence[str]], phase_names: Sequence[str]) -> dict[str, PhaseMean]:
        return {name: self._compute_mean(values) for name, values in self.split_values(columns, phase_names).items()}

    def _compute_mean(self, values: NDArray) -> PhaseMean:
        selected = values[self._selection]
        finite = selected[np.isfinite(selected)]
        return PhaseMean(float(finite.mean()) if len(finite) else math.nan, len(selected) - len(finite))
