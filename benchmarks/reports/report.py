"""A report: figures as PNG and SVG, tables as CSV, and one self-contained HTML page."""

import base64
import html
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from nengo_rl.benchmarks.experiment import create_file_name
from nengo_rl.benchmarks.reports.curves import plot_environment
from nengo_rl.benchmarks.reports.results import Groups, load_results
from nengo_rl.benchmarks.reports.tables import Row, create_rows, format_csv, format_html_table
from nengo_rl.runtime.files import open_atomic, write_atomic

type Section = tuple[str, Figure | Sequence[Row]]  # A name, and a figure or a table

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


def write_report(
    directory: Path,
    output_directory: Path | None = None,
    create_sections: Callable[[Groups], Iterator[Section]] = create_standard_sections,
    note: str = "",
) -> Path:
    """Report on the runs below `directory`, by default in its subdirectory "report"; return the page."""
    groups, output_directory = load_results(directory), output_directory or directory / "report"
    output_directory.mkdir(parents=True, exist_ok=True)
    parts, file_names = [f"<p>{html.escape(text)}</p>" for text in (note, EXPLANATION) if text], set()
    with matplotlib.rc_context(PLOT_SETTINGS):
        for index, (name, content) in enumerate(create_sections(groups)):
            file_name = create_file_name(name)
            file_name += f"-{index}" if file_name.casefold() in file_names else ""
            file_names.add(file_name.casefold())
            parts.append(f"<h2>{html.escape(name)}</h2>")
            if isinstance(content, Figure):
                parts.append(write_figure(content, output_directory / file_name))
            else:
                write_atomic(output_directory / f"{file_name}.csv", format_csv(content))
                parts.append(format_html_table(content))
    page = output_directory / "report.html"
    write_atomic(
        page,
        f'<!doctype html>\n<meta charset="utf-8">\n<title>nengo-rl report</title>\n<style>{STYLE}</style>\n'
        + "\n".join(parts)
        + "\n",
    )
    return page
