"""The progress bar of the commands."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


def create_progress_bar(*, auto_refresh: bool = True) -> Progress:
    """Return a bar on standard error, which is shown only in a terminal."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    return Progress(
        *columns, console=console, auto_refresh=auto_refresh, transient=True, disable=not console.is_terminal
    )
