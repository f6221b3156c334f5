"""Parallel execution of an experiment's runs. Workers return files; only the client writes them."""

import json
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from nengo_rl.benchmarks.batches import group_configs, train_batch
from nengo_rl.benchmarks.cluster import open_client
from nengo_rl.benchmarks.experiment import Run, assign_paths
from nengo_rl.benchmarks.progress import create_progress_bar
from nengo_rl.benchmarks.run_storage import Files, find_condition_directories, is_finished, store_files
from nengo_rl.benchmarks.tasks import map_groups
from nengo_rl.benchmarks.training import check_config, run_training
from nengo_rl.runtime.checkpoint import Checkpoint, write_checkpoint
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.config_files import format_config
from nengo_rl.runtime.run_directory import RunDirectory


def format_failure(run: Run, error: BaseException, summary: Mapping[str, object]) -> Files:
    identity = run.config.select_values("env_id", "model", "seed") | {
        "status": "failed",
        "error": f"{type(error).__name__}: {error}",
    }
    return {
        "config.toml": format_config(run.config).encode(),
        "error.txt": "".join(traceback.format_exception(error)).encode(),
        "summary.json": json.dumps({**summary, **identity}).encode(),
    }


def collect_files(directory: Path) -> Files:
    paths = (path for path in directory.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def execute_run(run: Run, checkpoint: Checkpoint | None) -> Files:
    """Train in a temporary directory, from `checkpoint` if given, and return the files, also on failure."""
    with tempfile.TemporaryDirectory() as path:
        directory = RunDirectory(path)
        try:
            if checkpoint:
                write_checkpoint(directory.checkpoint, checkpoint)
            run_training(run.config, directory, resume=bool(checkpoint), evaluation_episodes=run.evaluation_episodes)
        except (Exception, SystemExit) as error:
            files = collect_files(directory.path)
            return files | format_failure(run, error, json.loads(files.get("summary.json", "{}")))
        return collect_files(directory.path)


def execute_runs(runs: Sequence[Run]) -> list[Files]:
    """Train several runs as a batch. Each is completed alone, or repeated alone if it failed there."""
    checkpoints = train_batch([run.config for run in runs]) if len(runs) > 1 else [None]
    return [execute_run(run, checkpoint) for run, checkpoint in zip(runs, checkpoints, strict=True)]


def check_configs(configs: Sequence[RunConfig]) -> None:
    """Construct each distinct model once, so that invalid input is reported before any run starts."""
    for config in {format_config(config.model_copy(update={"seed": 0})): config for config in configs}.values():
        check_config(config)


def run_benchmark(
    runs: Sequence[Run], output_directory: Path, scheduler: str | None = None, worker_count: int | None = None
) -> None:
    """Execute the runs that are not finished in `output_directory`. Raise at the end if any failed."""
    runs = list(assign_paths(runs, find_condition_directories(output_directory)))
    pending = [run for run in runs if not is_finished(run, RunDirectory(output_directory / run.path))]
    check_configs([run.config for run in pending])
    print(f"{len(runs) - len(pending)} of {len(runs)} runs are already finished.", flush=True)
    if not pending:
        return
    failure_count = 0
    groups = group_configs([run.config for run in pending])
    device = "gpu" if any(run.config.device == "gpu" for run in pending) else "cpu"
    with (
        RunDirectory(output_directory).lock(),
        open_client(scheduler, worker_count, device, len(groups)) as client,
        create_progress_bar() as progress,
    ):
        bar = progress.add_task("Runs", total=len(pending))
        for index, outcome in map_groups(client, execute_runs, pending, groups):
            run = pending[index]
            files = format_failure(run, outcome, {}) if isinstance(outcome, Exception) else outcome
            summary = store_files(run, files, RunDirectory(output_directory / run.path))
            if summary["status"] == "failed":
                failure_count += 1
                print(f"{run.path} failed: {summary['error']}", file=sys.stderr)
            progress.advance(bar)
    if failure_count:
        raise ValueError(
            f"{failure_count} of {len(pending)} runs failed; each has an error.txt under {output_directory}"
        )
