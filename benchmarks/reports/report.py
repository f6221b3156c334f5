"""A report: figures as PNG and SVG, tables as CSV, and one self-contained HTML page."""

import base64
import html
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from nengo_rl.benchmarks.file_names import create_file_name, reserve_name
from nengo_rl.benchmarks.reports.comparisons import compare_conditions
from nengo_rl.benchmarks.reports.curves import plot_environment
from nengo_rl.benchmarks.reports.measures import Measure
from nengo_rl.benchmarks.reports.phases import plot_phases
from nengo_rl.benchmarks.reports.results import Groups, load_results
from nengo_rl.benchmarks.reports.tables import Row, create_rows, format_csv, format_html_table
from nengo_rl.runtime.files import open_atomic, write_atomic

type Section = tuple[str, Figure | Sequence[Row]]  # A name, and a figure or a table

COMPARISONS = "comparisons"
DEFAULT_MEASURE = Measure()
STYLE = (
    "body{font:14px sans-serif;margin:2em} img{max-width:100%} "
    "table{border-collapse:collapse} td,th{border:1px solid #ccc;padding:3px 8px}"
)
EXPLANATION = (
    "Returns are those of the last 20 training episodes, in the runs that completed one. "
    "Test columns are means over runs, without learning. "
    "An unsolved run counts as needing infinitely many steps, so that median is empty unless most runs are solved. "
    "Curves show the mean over runs with a 95% bootstrap interval; a run that ends early keeps its last value."
)
# Labels are users' text, not mathematics; the salt makes SVG files reproducible.
PLOT_SETTINGS: dict[Any, Any] = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "nengo-rl"}


def create_standard_sections(groups: Groups) -> Iterator[Section]:
    yield "summary", create_rows(groups)
    for env_id, labels in groups.items():
        if figure := plot_environment(env_id, labels):
            yield env_id, figure


def write_figure(figure: Figure, path: Path) -> str:
    """Write `path` with the suffixes .png and .svg, and return an HTML element with the image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    with open_atomic(f"{path}.png") as file:
        file.write(image.getvalue())
    with open_atomic(f"{path}.svg") as file:
        figure.savefig(file, format="svg", metadata={"Date": None})
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<img alt="{html.escape(path.name)}" src="{source}">'


def write_table(rows: Sequence[Row], path: Path) -> str:
    """Write `path` with the suffix .csv, and return an HTML element with the table."""
    write_atomic(f"{path}.csv", format_csv(rows))
    return format_html_table(rows)


def write_report(
    directory: Path,
    output_directory: Path | None = None,
    create_sections: Callable[[Groups], Iterator[Section]] = create_standard_sections,
    note: str = "",
    measure: Measure = DEFAULT_MEASURE,
    control: str | None = None,
) -> Path:
    """Report on the runs below `directory`, by default in its subdirectory "report"; return the page.

    The conditions are compared on `measure`: each with the label `control`, or else in all pairs.
    """
    groups, output_directory = load_results(directory, measure), output_directory or directory / "report"
    method, comparisons = compare_conditions(groups, measure, control)
    output_directory.mkdir(parents=True, exist_ok=True)
    parts, reserved = [f"<p>{html.escape(text)}</p>" for text in (note, EXPLANATION) if text], {COMPARISONS}
    with matplotlib.rc_context(PLOT_SETTINGS):
        figures = ((env_id, plot_phases(env_id, labels, measure, comparisons)) for env_id, labels in groups.items())
        phase_sections = ((f"{env_id} phases", figure) for env_id, figure in figures if figure)
        for name, content in itertools.chain(create_sections(groups), phase_sections):
            path = output_directory / reserve_name(create_file_name(name), name, reserved)
            parts.append(f"<h2>{html.escape(name)}</h2>")
            parts.append(write_figure(content, path) if isinstance(content, Figure) else write_table(content, path))
    if method:
        parts.append(f"<h2>{COMPARISONS}</h2>\n<p>{html.escape(method)}</p>")
    if comparisons:
        parts.append(write_table(comparisons, output_directory / COMPARISONS))
    else:  # That of an earlier report would be out of date.
        (output_directory / f"{COMPARISONS}.csv").unlink(missing_ok=True)
    page = output_directory / "report.html"
    write_atomic(
        page,
        f'<!doctype html>\n<meta charset="utf-8">\n<title>nengo-rl report</title>\n<style>{STYLE}</style>\n'
        + "\n".join(parts)
        + "\n",
    )
    return page
