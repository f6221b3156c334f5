"""The groups of options that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any

import tyro


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None = None
    """Number of local worker processes; by default one per core."""
    scheduler: str | None = None
    """Address of a Dask scheduler to use instead of local processes."""


Cluster = Annotated[ClusterOptions, tyro.conf.arg(name="")]
type Settings = Any  # `add_setting_flags` supplies the type.


def add_setting_flags(command: Any, arguments: list[str]) -> Any:
    """Give the parameter `settings` of `command`, if it has one, the flags of the model that `arguments` select."""
    if "settings" in command.__annotations__:
        from nengo_rl.benchmarks.cli.flags import create_settings_type

        command.__annotations__["settings"] = Annotated[create_settings_type(arguments), tyro.conf.arg(name="")]
    return command
