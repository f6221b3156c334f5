"""`nengo-rl reproduce`."""

from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Cluster


def reproduce_experiment(
    name: Annotated[Positional[str], tyro.conf.arg(metavar="NAME")],
    *,
    quick: bool = False,
    output_directory: Path | None = None,
    cluster: Cluster,
) -> None:
    """Run a built-in experiment and write its figures.

    Args:
        name: representations, minigrid, pixels, locomotion, stqn-table, stqn-ablations, stqn-spiking, water-maze,
            successor-skew, phase-precession, memory, conditioning or circuit.
        quick: Use one seed and few steps.
        output_directory: By default runs/ and the name.
    """
    from nengo_rl.benchmarks.reproduce import run_reproduction

    print(f"The report is {run_reproduction(name, quick, output_directory, cluster.scheduler, cluster.workers)}")
