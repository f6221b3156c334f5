"""`nengo-rl sweep`."""

from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Cluster


def search_parameters(
    sweep: Annotated[Positional[Path], tyro.conf.arg(metavar="SWEEP.toml")],
    *,
    output_directory: Path | None = None,
    cluster: Cluster,
) -> None:
    """Search for the best settings with Optuna, continuing an existing study.

    Args:
        sweep: TOML file of fixed settings and parameter ranges.
        output_directory: By default runs/ and the file's name.
    """
    from nengo_rl.benchmarks.sweep import run_sweep
    from nengo_rl.benchmarks.sweep_space import read_sweep
    from nengo_rl.runtime.config_files import read_toml

    directory = output_directory or Path("runs", sweep.stem)
    best = run_sweep(read_sweep(read_toml(sweep)), directory, cluster.scheduler, cluster.workers)
    print(
        f"Best score {best['score']:.4g}, with {best['parameters']}\nThe configuration is in {directory / 'best.toml'}"
    )
