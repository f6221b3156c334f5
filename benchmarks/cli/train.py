"""`nengo-rl train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Settings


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


def train_agent(
    env_id: Annotated[Positional[str | None], tyro.conf.arg(metavar="ENV_ID")] = None,
    *,
    config: Path | None = None,
    output_directory: Path | None = None,
    resume: bool = False,
    record: tuple[str, ...] = (),
    settings: Settings,
) -> None:
    """Train an agent and write its run directory.

    Args:
        env_id: Gymnasium id, such as CartPole-v1 or module:Name-v0.
        config: TOML file with any of the settings; flags override it.
        output_directory: By default a new directory under runs/.
        resume: Continue the run in the output directory.
        record: Attribute paths to record into recording.npz, such as encoder.neurons or weights.
    """
    from nengo_rl.benchmarks.cli.flags import get_overrides
    from nengo_rl.benchmarks.run_selection import resolve_run

    overrides = get_overrides(settings) | ({"env_id": env_id} if env_id else {})
    run_config, directory = resolve_run(config, overrides, output_directory, resume)
    from nengo_rl.benchmarks.progress import create_progress_bar
    from nengo_rl.benchmarks.training import run_training

    with create_progress_bar(auto_refresh=False) as progress:
        task = progress.add_task("Compiling", total=None if run_config.phases else run_config.max_steps)

        def show_progress(agent: Any) -> None:
            description = (
                agent.activity or f"Episode {len(agent.history)}, mean return {agent.history.mean_return or 0:.4g}"
            )
            progress.update(task, completed=agent.step_count, description=description, refresh=True)

        summary = run_training(run_config, directory, resume=resume, recorded_targets=record, on_progress=show_progress)
    if report := summary.get("regressor"):
        for name, scores in (("Regressor", report), ("Spiking regressor", report.get("spiking"))):
            if scores:
                print(format_scores(name, scores))
    print(format_result(summary))
    print(f"Results are in {directory.path}")
