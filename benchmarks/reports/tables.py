"""The table of a report, as rows, CSV and HTML."""

import csv
import html
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats

from nengo_rl.benchmarks.reports.results import Groups, Result
from nengo_rl.runtime.episode_log import escape_formula

EVALUATION_COLUMNS = {
    "mean_return": "test_return",
    "hit_rate": "test_hit_rate",
    "rally_length": "test_rally_length",
    "error": "test_error",
    "accuracy": "test_accuracy",
}

type Row = dict[str, Any]


def compute_median(values: Sequence[float]) -> float | None:
    """Return the median, or None if there are no values or it is infinite."""
    return float(np.median(values)) if values and np.isfinite(np.median(values)) else None


def summarize_runs(results: Sequence[Result]) -> Row:
    """Unsolved and failed runs count as needing infinitely many steps; none is dropped from that median."""
    summaries = [result.summary for result in results]
    returns = [summary["mean_return"] for summary in summaries if summary.get("mean_return") is not None]
    row = {
        "runs": len(summaries),
        "unfinished": sum(summary["status"] != "finished" for summary in summaries),
        "without_episodes": len(summaries) - len(returns),
        "solved": sum(bool(summary.get("solved")) for summary in summaries),
        "median_steps_to_solve": compute_median([summary.get("solved_at_step") or np.inf for summary in summaries]),
        "median_steps": compute_median([summary["steps"] for summary in summaries if "steps" in summary]),
        "median_cpu_seconds": compute_median(
            [summary["cpu_seconds"] for summary in summaries if "cpu_seconds" in summary]
        ),
        "median_return": compute_median(returns),
        "interquartile_mean_return": float(scipy.stats.trim_mean(returns, 0.25)) if returns else None,
        "min_return": min(returns, default=None),
        "max_return": max(returns, default=None),
    }
    for key, column in EVALUATION_COLUMNS.items():
        if values := [value for summary in summaries if (value := summary.get("evaluation", {}).get(key)) is not None]:
            row[column] = float(np.mean(values))
    return row


def create_rows(groups: Groups) -> list[Row]:
    return [
        {"environment": env_id, "label": label} | summarize_runs(results)
        for env_id, labels in groups.items()
        for label, results in labels.items()
    ]


def get_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def format_csv(rows: Sequence[Row]) -> str:
    def format_cell(value: Any) -> str:
        return escape_formula(value) if isinstance(value, str) else format_number(value)

    buffer, columns = io.StringIO(), get_columns(rows)
    csv.writer(buffer, lineterminator="\n").writerows(
        [map(format_cell, columns), *([format_cell(row.get(column)) for column in columns] for row in rows)]
    )
    return buffer.getvalue()


def format_html_table(rows: Sequence[Row]) -> str:
    def format_row(values: Sequence[Any], tag: str) -> str:
        texts = (html.escape(value) if isinstance(value, str) else format_number(value) for value in values)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>\n"

    columns = get_columns(rows)
    header = format_row([column.replace("_", " ") for column in columns], "th")
    return (
        f"<table>\n{header}{''.join(format_row([row.get(column) for column in columns], 'td') for row in rows)}</table>"
    )
