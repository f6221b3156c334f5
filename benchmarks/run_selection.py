"""The configuration and the directory of the run that `nengo-rl train` starts or resumes."""

import itertools
from pathlib import Path
from typing import Any

from nengo_rl.benchmarks.file_names import create_file_name
from nengo_rl.runtime.compatibility import create_stored_config
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.config_files import create_config, read_settings
from nengo_rl.runtime.run_directory import RunDirectory


def get_default_directory(config: RunConfig, resume: bool) -> Path:
    """Return the first unused runs/ENV-seedN[-K], or for `resume` the last used one."""
    name = f"{create_file_name(config.env_id or '')}-seed{config.seed}"
    paths = (Path("runs") / (f"{name}-{index}" if index > 1 else name) for index in itertools.count(1))
    previous = path = next(paths)
    while path.exists():
        previous, path = path, next(paths)
    return previous if resume else path


def resolve_run(
    config_path: Path | None, overrides: dict[str, Any], path: Path | None, resume: bool
) -> tuple[RunConfig, RunDirectory]:
    values = read_settings(config_path)
    if "env_id" not in values | overrides and not (resume and path):
        raise ValueError("Pass an environment id, such as CartPole-v1, or set env_id in the configuration file")
    directory = RunDirectory(path or get_default_directory(create_config(values, **overrides), resume))
    if resume:
        if not directory.config.exists():
            raise ValueError(f"There is no run to resume: {directory.config} does not exist")
        return create_stored_config(read_settings(directory.config), directory.path, values | overrides), directory
    return create_config(values, **overrides), directory
