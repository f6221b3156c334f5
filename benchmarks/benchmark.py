"""Parallel execution of an experiment's runs. Workers return files; only the client writes them."""

import json
import os
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from distributed import as_completed

from nengo_rl.benchmarks.cluster import open_client
from nengo_rl.benchmarks.experiment import Run
from nengo_rl.benchmarks.progress import create_progress_bar
from nengo_rl.config import RunConfig
from nengo_rl.config_files import create_config, format_config
from nengo_rl.files import open_atomic
from nengo_rl.run_directory import RunDirectory

type Files = dict[str, bytes]


def format_failure(run: Run, error: BaseException, summary: Mapping[str, object]) -> Files:
    identity = run.config.select("env_id", "model", "seed") | {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    return {
        "config.toml": format_config(run.config).encode(),
        "error.txt": "".join(traceback.format_exception(error)).encode(),
        "summary.json": json.dumps({**summary, **identity}).encode(),
    }


def collect_files(directory: Path) -> Files:
    paths = (path for path in directory.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def execute_run(run: Run) -> Files:
    """Train in a temporary directory and return its files, also if the run fails."""
    from nengo_rl.benchmarks.training import run_training

    with tempfile.TemporaryDirectory() as path:
        try:
            run_training(run.config, RunDirectory(path), evaluation_episodes=run.evaluation_episodes)
        except Exception as error:
            files = collect_files(Path(path))
            return files | format_failure(run, error, json.loads(files.get("summary.json", "{}")))
        return collect_files(Path(path))


def execute_runs(runs: Sequence[Run]) -> list[Files]:
    if runs[0].config.device == "gpu":
        from nengo_rl.benchmarks.batches import can_batch, execute_batch

        if can_batch(runs[0]):
            return execute_batch(runs)
    return [execute_run(run) for run in runs]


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
    stored = create_config(directory.config).model_dump() | {"evaluation_episodes": summary.get("evaluation", {}).get("episodes", 0)}
    for name, value in (run.config.model_dump() | {"evaluation_episodes": run.evaluation_episodes}).items():
        if value != stored.get(name):
            raise ValueError(
                f"{directory.path} has a finished run with {name}={stored.get(name)!r}, but the experiment has "
                f"{name}={value!r}; use another --output-directory"
            )
    return True


def check_configs(configs: Sequence[RunConfig]) -> None:
    """Construct each distinct model once, so that invalid input is reported before any run starts."""
    from nengo_rl.benchmarks.training import check_config

    for config in {format_config(config.model_copy(update={"seed": 0})): config for config in configs}.values():
        check_config(config)


def run_benchmark(runs: Sequence[Run], output_directory: Path, scheduler: str | None = None, worker_count: int | None = None) -> None:
    """Execute the runs that are not finished in `output_directory`. Raise at the end if any failed."""
    pending = [run for run in runs if not is_finished(run, RunDirectory(output_directory / run.path))]
    check_configs([run.config for run in pending])
    print(f"{len(runs) - len(pending)} of {len(runs)} runs are already finished.", flush=True)
    if not pending:
        return
    failure_count = 0
    tasks = group_runs(pending)
    worker_count = min(len(tasks), os.process_cpu_count() or 1) if worker_count is None else worker_count
    with RunDirectory(output_directory).lock(), open_client(scheduler, worker_count) as client, create_progress_bar() as progress:
        bar = progress.add_task("Runs", total=len(pending))
        futures = {client.submit(execute_runs, task, pure=False, priority=-index): task for index, task in enumerate(tasks)}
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
        raise ValueError(f"{failure_count} of {len(pending)} runs failed; see error.txt in their directories under {output_directory}")


def group_runs(runs: Sequence[Run]) -> list[list[Run]]:
    return [[run] for run in runs]
