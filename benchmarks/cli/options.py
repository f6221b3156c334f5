"""The groups of options that several commands share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import tyro


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None = None
    """Number of local worker processes; by default one per core."""
    scheduler: str | None = None
    """Address of a Dask scheduler to use instead of local processes."""


def load_settings_type() -> type:
    from nengo_rl.benchmarks.cli.flags import create_settings_type

    return create_settings_type()


Cluster = Annotated[ClusterOptions, tyro.conf.arg(name="")]
if TYPE_CHECKING:
    type Settings = Any
else:  # The alias is evaluated only when a command that has settings is parsed.
    type Settings = Annotated[load_settings_type(), tyro.conf.arg(name="")]
