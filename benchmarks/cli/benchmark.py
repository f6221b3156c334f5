"""`nengo-rl benchmark`."""

from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Cluster


def run_experiment(
    experiment: Annotated[Positional[Path], tyro.conf.arg(metavar="EXPERIMENT.toml")],
    *,
    output_directory: Path | None = None,
    cluster: Cluster,
) -> None:
    """Run every combination in an experiment file, skipping finished runs.

    Args:
        experiment: TOML file of environments, models, encoders, overrides and seeds.
        output_directory: By default runs/ and the file's name.
    """
    from nengo_rl.benchmarks.benchmark import run_benchmark
    from nengo_rl.benchmarks.experiment import expand_experiment
    from nengo_rl.runtime.config_files import read_toml

    directory = output_directory or Path("runs", experiment.stem)
    run_benchmark(expand_experiment(read_toml(experiment)), directory, cluster.scheduler, cluster.workers)
    print(f"Results are in {directory}")
