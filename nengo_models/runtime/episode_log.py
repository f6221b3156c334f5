"""The format of episodes.csv: five fixed columns, and then the history's metrics."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from nengo_rl.runtime.history import Episode

FIXED_COLUMNS = ("episode", "step", "return", "length", "seconds")
PHASE_COLUMN = "phase"  # The metric with the index of an episode's phase.


def escape_formula(text: str) -> str:
    """Return `text` as a cell that a spreadsheet does not evaluate."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_header(metric_names: Sequence[str]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerow([*FIXED_COLUMNS, *map(escape_formula, metric_names)])
    return buffer.getvalue()


def format_episodes(episodes: Iterable[Episode], metric_names: Sequence[str]) -> str:
    return "".join(
        f"{episode.number},{episode.step},{episode.episode_return!r},{episode.length},{episode.seconds:.3f}"
        + "".join(f",{episode.metrics.get(name, math.nan)!r}" for name in metric_names)
        + "\n"
        for episode in episodes
    )


def read_columns(path: Path) -> dict[str, Sequence[str]]:
    """Return the cells by column name; no columns if the file has no episode or does not exist."""
    text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    rows = [row for row in csv.reader(io.StringIO(text)) if row]
    if rows and not text.endswith("\n") and (len(rows[-1]) < len(rows[0]) or not rows[-1][-1]):
        rows.pop()  # The process ended while it wrote this row.
    if len(rows) < 2:
        return {}
    if any(len(row) != len(rows[0]) for row in rows):
        raise ValueError(f"each row of {path.name} must have the header's {len(rows[0])} columns")
    return {column[0]: column[1:] for column in zip(*rows, strict=True)}
