"""`nengo-rl report`."""

from pathlib import Path

from tyro.conf import Positional


def report_results(directory: Positional[Path], *, output_directory: Path | None = None) -> None:
    """Write learning curves and a table for all the runs below a directory.

    Args:
        directory: Directory that contains run directories.
        output_directory: By default its subdirectory "report".
    """
    from nengo_rl.benchmarks.reports.report import write_report

    print(f"The report is {write_report(directory, output_directory)}")
