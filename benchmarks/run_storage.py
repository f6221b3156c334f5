"""The run directories of an experiment. No run replaces the results of one with other settings."""

import json
from pathlib import Path

from nengo_rl.benchmarks.experiment import Condition, Run
from nengo_rl.benchmarks.stored_settings import (
    adopt_stored_components,
    find_differences,
    flatten_config,
    flatten_stored_config,
    format_settings,
)
from nengo_rl.runtime.config_files import read_toml
from nengo_rl.runtime.files import open_atomic
from nengo_rl.runtime.run_directory import RunDirectory

type Files = dict[str, bytes]  # Relative path -> content


def find_condition_directories(output_directory: Path) -> dict[Condition, Path]:
    """Return the relative directory of each environment and label that already has a run."""
    directories: dict[Condition, Path] = {}
    for path in sorted(output_directory.glob("*/*/seed-*/")):
        summary = RunDirectory(path).read_summary()
        if {"env_id", "label"} <= summary.keys():
            directories.setdefault((summary["env_id"], summary["label"]), path.parent.relative_to(output_directory))
    return directories


def is_finished(run: Run, directory: RunDirectory) -> bool:
    """Return whether `directory` has the complete results of `run`; raise if it has any of another."""
    summary = directory.read_summary()
    has_finished = summary.get("status") == "finished"
    if not (has_finished or directory.checkpoint.exists() or directory.has_episodes()):
        return False
    remedy = "use another --output-directory, or remove that run"
    if not directory.config.exists():
        raise ValueError(f"{directory.path} has results without a {directory.config.name}; {remedy}")
    values = read_toml(directory.config)
    stored, expected = flatten_stored_config(values), flatten_config(adopt_stored_components(run.config, values))
    if has_finished:
        stored["evaluation_episodes"] = str(summary.get("evaluation", {}).get("episodes", 0))
        expected["evaluation_episodes"] = str(run.evaluation_episodes)
    if names := find_differences([stored, expected]):
        raise ValueError(
            f"{directory.path} has a run with {format_settings(stored, names)}, "
            f"but the experiment has {format_settings(expected, names)}; {remedy}"
        )
    return has_finished


def store_files(run: Run, files: Files, directory: RunDirectory) -> dict[str, object]:
    """Write a run's files, and return its summary. The summary is last: it marks a complete run."""
    summary = json.loads(files.pop(directory.summary.name)) | {"label": run.label}
    with directory.lock():
        if is_finished(run, directory):  # By another command, in the meantime.
            return directory.read_summary()
        if directory.checkpoint.name in files:
            directory.remove_results()
        elif directory.checkpoint.exists():  # A repetition without results keeps those of the first attempt.
            summary = directory.read_summary() | summary
        for name in sorted(files, key=lambda name: name != directory.config.name):
            (directory.path / name).parent.mkdir(parents=True, exist_ok=True)
            with open_atomic(directory.path / name) as file:
                file.write(files[name])
        directory.write_summary(summary)
    return summary
