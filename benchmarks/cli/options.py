"""The groups of options that several commands share."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import tyro


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None = None
    """Number of local worker processes; by default one per core."""
    scheduler: str | None = None
    """Address of a Dask scheduler to use instead of local processes."""


@dataclass(frozen=True)
class EvaluationOptions:
    episodes: int = 20
    """Number of episodes."""
    deterministic: bool = False
    """Take the most probable action instead of sampling."""
    seed: int | None = None
    """Seed of the episodes; by default that of the run."""
    backend: str = "jax"
    """Simulator: jax, nengo or nengo-dl."""
    env_id: str | None = None
    """Replaces the stored environment id."""
    model: str | None = None
    """module:Class of the run's controller, if it has moved."""
    imports: tuple[str, ...] = ()
    """Modules to import first. Those inside the run's directory are not imported otherwise."""

    def load_agent(self, directory: Path) -> Any:
        from nengo_rl.runtime.agent import Agent

        for module_name in self.imports:
            try:
                import_module(module_name)
            except ImportError as error:
                raise ValueError(f"Cannot import --imports {module_name}: {error}") from error
        return Agent.load(directory, self.env_id, backend=self.backend, **{"model": self.model} if self.model else {})


Evaluation = Annotated[EvaluationOptions, tyro.conf.arg(name="")]
Cluster = Annotated[ClusterOptions, tyro.conf.arg(name="")]
type Settings = Any  # `add_setting_flags` supplies the type.


def add_setting_flags(command: Any, arguments: list[str]) -> Any:
    """Give the parameter `settings` of `command`, if it has one, the flags of the model that `arguments` select."""
    if "settings" in command.__annotations__:
        from nengo_rl.benchmarks.cli.flags import create_settings_type

        command.__annotations__["settings"] = Annotated[create_settings_type(arguments), tyro.conf.arg(name="")]
    return command
