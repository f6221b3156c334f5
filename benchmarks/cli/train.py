"""`nengo-rl train`."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nengo_rl.benchmarks.experiment import create_file_name
from nengo_rl.benchmarks.progress import create_progress_bar
from nengo_rl.config import RunConfig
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


def format_result(summary: Mapping[str, Any]) -> str:
    outcome = f"Solved at step {summary['solved_at_step']:,}. " if summary["solved"] else ""
    if not summary["solved"] and summary["reward_threshold"] is not None:
        outcome = f"Not solved (threshold {summary['reward_threshold']:g}). "
    mean_return = "none" if summary["mean_return"] is None else f"{summary['mean_return']:.4g}"
    return (
        f"{outcome}{summary['steps']:,} steps, {summary['episodes']:,} episodes, mean return {mean_return}, "
        f"{summary['cpu_seconds']:.1f} CPU seconds, {summary['steps_per_second']:,.0f} steps/s."
    )


def format_scores(name: str, scores: Mapping[str, Any]) -> str:
    columns = (
        " ".join("undefined" if value is None else f"{value:.3g}" for value in scores[key])
        for key in ("rms_error", "r_squared")
    )
    return "{}, per state variable: RMS error {}; R^2 {}".format(name, *columns)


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
        values = read_settings(directory.config) | values
    return create_config(values, **overrides), directory


def execute_train(config_path: Path | None, overrides: dict[str, Any], path: Path | None, resume: bool) -> None:
    config, directory = resolve_run(config_path, overrides, path, resume)
    from nengo_rl.benchmarks.training import run_training

    with create_progress_bar(auto_refresh=False) as progress:
        task = progress.add_task("Compiling", total=config.max_steps)

        def show_progress(agent: Any) -> None:
            description = (
                getattr(agent, "activity", None)
                or f"Episode {len(agent.history)}, mean return {agent.history.mean_return or 0:.4g}"
            )
            progress.update(task, completed=agent.step_count, description=description, refresh=True)

        summary = run_training(config, directory, resume=resume, on_progress=show_progress)
    if report := summary.get("regressor"):
        for name, scores in (("Regressor", report), ("Spiking regressor", report.get("spiking"))):
            if scores:
                print(format_scores(name, scores))
    print(format_result(summary))
    print(f"Results are in {directory.path}")
