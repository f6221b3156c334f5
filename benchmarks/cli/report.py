"""`nengo-rl report`."""

from pathlib import Path

from tyro.conf import Positional


def report_results(
    directory: Positional[Path],
    *,
    output_directory: Path | None = None,
    measure: str = "return",
    episodes: str = "last:20",
    control: str | None = None,
) -> None:
    """Write learning curves, a table and statistical comparisons for all the runs below a directory.

    Args:
        directory: Directory that contains run directories.
        output_directory: By default its subdirectory "report".
        measure: Column of episodes.csv on which conditions are compared, such as return or length.
        episodes: Episodes of each run or phase that are averaged: all, first:N, last:N or FIRST-LAST.
        control: Label with which the others are compared; by default all pairs are.
    """
    from nengo_rl.benchmarks.reports.measures import Measure
    from nengo_rl.benchmarks.reports.report import write_report

    page = write_report(directory, output_directory, measure=Measure(measure, episodes), control=control)
    print(f"The report is {page}")
