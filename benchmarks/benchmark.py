"""Parallel execution of an experiment's runs. Workers return files; only the client writes them."""

import json
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from distributed import as_completed

from nengo_rl.benchmarks.batches import group_configs, train_batch
from nengo_rl.benchmarks.cluster import open_client
from nengo_rl.benchmarks.experiment import Run
from nengo_rl.benchmarks.progress import create_progress_bar
from nengo_rl.benchmarks.training import check_config, run_training
from nengo_rl.config import RunConfig
from nengo_rl.runtime.checkpoint import Checkpoint, write_checkpoint
from nengo_rl.runtime.config_files import create_config, format_config
from nengo_rl.runtime.files import open_atomic
from nengo_rl.runtime.run_directory import RunDirectory

type Files = dict[str, bytes]


def format_failure(run: Run, error: BaseException, summary: Mapping[str, object]) -> Files:
    identity = run.config.select("env_id", "model", "seed") | {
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
        except Exception as error:
            files = collect_files(directory.path)
            return files | format_failure(run, error, json.loads(files.get("summary.json", "{}")))
        return collect_files(directory.path)


def execute_runs(runs: Sequence[Run]) -> list[Files]:
    """Train several runs as a batch. Each is completed alone, or repeated alone if it failed there."""
    checkpoints = train_batch([run.config for run in runs]) if len(runs) > 1 else [None]
    return [execute_run(run, checkpoint) for run, checkpoint in zip(runs, checkpoints, strict=True)]


def store_files(run: Run, files: Files, directory: RunDirectory) -> dict[str, object]:
    """Write a run's files, and return its summary. The summary is last: it marks a complete run."""
    summary = json.loads(files.pop("summary.json")) | {"label": run.label}
    for path in (*directory.find_existing_files(), directory.path / "error.txt"):
        path.unlink(missing_ok=True)
    for name, content in files.items():
        (directory.path / name).parent.mkdir(parents=True, exist_ok=True)
        with open_atomic(directory.path / name) as file:
            file.write(content)
    directory.write_summary(summary)
    return summary


def is_finished(run: Run, directory: RunDirectory) -> bool:
    """Return whether `directory` has the results of `run`; raise if it has those of another."""
    summary = json.loads(directory.summary.read_bytes()) if directory.summary.exists() else {}
    if summary.get("status") != "finished":
        return False
    stored = create_config(directory.config).model_dump() | {
        "evaluation_episodes": summary.get("evaluation", {}).get("episodes", 0)
    }
    for name, value in (run.config.model_dump() | {"evaluation_episodes": run.evaluation_episodes}).items():
        if value != stored.get(name):
            raise ValueError(
                f"{directory.path} has a finished run with {name}={stored.get(name)!r}, but the experiment has "
                f"{name}={value!r}; use another --output-directory"
            )
    return True


def check_configs(configs: Sequence[RunConfig]) -> None:
    """Construct each distinct model once, so that invalid input is reported before any run starts."""
    for config in {format_config(config.model_copy(update={"seed": 0})): config for config in configs}.values():
        check_config(config)


def run_benchmark(
    runs: Sequence[Run], output_directory: Path, scheduler: str | None = None, worker_count: int | None = None
) -> None:
    """Execute the runs that are not finished in `output_directory`. Raise at the end if any failed."""
    pending = [run for run in runs if not is_finished(run, RunDirectory(output_directory / run.path))]
    check_configs([run.config for run in pending])
    print(f"{len(runs) - len(pending)} of {len(runs)} runs are already finished.", flush=True)
    if not pending:
        return
    failure_count = 0
    tasks = [[pending[index] for index in group] for group in group_configs([run.config for run in pending])]
    device = "gpu" if any(run.config.device == "gpu" for run in pending) else "cpu"
    with (
        RunDirectory(output_directory).lock(),
        open_client(scheduler, worker_count, device, len(tasks)) as client,
        create_progress_bar() as progress,
    ):
        bar = progress.add_task("Runs", total=len(pending))
        futures = {
            client.submit(execute_runs, task, pure=False, priority=-index): task for index, task in enumerate(tasks)
        }
        for future in as_completed(list(futures), loop=client.loop):
            task = futures.pop(future)
            try:
                results = future.result()
            except Exception as error:  # The task has ended several workers, or could not be sent.
                results = [format_failure(run, error, {}) for run in task]
            future.release()
            for run, files in zip(task, results, strict=True):
                summary = store_files(run, files, RunDirectory(output_directory / run.path))
                if summary["status"] == "failed":
                    failure_count += 1
                    print(f"{run.path} failed: {summary['error']}", file=sys.stderr)
            progress.advance(bar, len(task))
    if failure_count:
        raise ValueError(
            f"{failure_count} of {len(pending)} runs failed; each has an error.txt under {output_directory}"
        )
