"""Bayesian search. A trial trains in stages, and Optuna can prune it between them."""

import math
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from distributed import Client, KilledWorker
from numpy.typing import NDArray
from optuna.trial import TrialState

from nengo_rl.agent import Agent, DivergenceError
from nengo_rl.benchmarks.batches import MAX_BATCH_SIZE, get_batch_key, group_configs, train_batch
from nengo_rl.benchmarks.benchmark import check_configs
from nengo_rl.benchmarks.cluster import open_client
from nengo_rl.benchmarks.progress import create_progress_bar
from nengo_rl.benchmarks.study import count_finished_trials, open_study
from nengo_rl.benchmarks.sweep_space import Sweep
from nengo_rl.benchmarks.tasks import TaskQueue, map_groups
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.config_files import format_config
from nengo_rl.runtime.files import write_atomic
from nengo_rl.runtime.run_directory import RunDirectory

STAGE_FRACTIONS = (0.125, 0.25, 0.5, 1.0)
SCORE_WINDOW = 100


class StageResult(NamedTuple):
    """`score` is NaN after divergence and before the first episode's end."""

    score: float
    checkpoints: list[bytes]


def compute_score(returns: NDArray) -> float:
    return float(returns[-SCORE_WINDOW:].mean()) if len(returns) else math.nan


def train_stage(configs: Sequence[RunConfig], fraction: float, checkpoints: Sequence[bytes]) -> StageResult:
    """Continue each seed of a trial to `fraction` of its step and episode budgets."""
    scores, results = [], []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "checkpoint.npz")
        for index, config in enumerate(configs):
            budget = {
                name: math.ceil(value * fraction)
                for name, value in config.select_values("max_steps", "max_episodes").items()
                if value
            }
            settings = budget | config.select_values("backend", "device")
            if checkpoints:
                path.write_bytes(checkpoints[index])
            with Agent.load(path, **settings) if checkpoints else Agent(config=config, **settings) as agent:
                try:
                    scores.append(compute_score(agent.train().returns))
                except DivergenceError:
                    return StageResult(math.nan, [])
                agent.save(path)
            results.append(path.read_bytes())
    return StageResult(float(np.mean(scores)), results)


def score_batch(configs: Sequence[RunConfig]) -> list[float]:
    return [
        compute_score(checkpoint.history["return"]) if checkpoint else math.nan for checkpoint in train_batch(configs)
    ]


def get_result[R](outcome: R | Exception, failure: R) -> R:
    """Return a task's result, or `failure` if it ended its worker's process. Raise any other exception."""
    if isinstance(outcome, KilledWorker):
        print("A trial failed, because it ended the process of its worker.", file=sys.stderr)
        return failure
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def finish_trial(study: optuna.Study, trial: optuna.Trial, score: float) -> None:
    if math.isfinite(score):
        study.tell(trial, score)
    else:
        study.tell(trial, state=TrialState.FAIL)


def run_staged_trials(sweep: Sweep, study: optuna.Study, client: Client, trial_count: int, advance: Any) -> None:
    queue = TaskQueue(client, train_stage)
    distributions = {name: parameter.create_distribution() for name, parameter in sweep.parameters.items()}

    def submit_stage(trial: optuna.Trial, stage: int, checkpoints: list[bytes]) -> None:
        queue.submit_task((trial, stage), sweep.create_configs(trial.params), STAGE_FRACTIONS[stage], checkpoints)

    while trial_count or queue.has_tasks:
        while trial_count and queue.active_count <= len(client.nthreads()):
            submit_stage(study.ask(distributions), 0, [])
            trial_count -= 1
        (trial, stage), outcome = queue.wait_for_outcome()
        score, checkpoints = get_result(outcome, StageResult(math.nan, []))
        if checkpoints and stage + 1 < len(STAGE_FRACTIONS):
            if math.isfinite(score):
                trial.report(score, stage)
            if not trial.should_prune():
                submit_stage(trial, stage + 1, checkpoints)
                continue
            study.tell(trial, state=TrialState.PRUNED)
        else:
            finish_trial(study, trial, score)
        advance(1)


def run_batched_trials(sweep: Sweep, study: optuna.Study, client: Client, trial_count: int, advance: Any) -> None:
    """Run trials in rounds of whole batches, without pruning: a batch costs the same when part empty."""
    distributions = {name: parameter.create_distribution() for name, parameter in sweep.parameters.items()}
    round_size = max(1, min(MAX_BATCH_SIZE // len(sweep.seeds), sweep.trial_count // 4))
    for start in range(0, trial_count, round_size):
        trials = [study.ask(distributions) for _ in range(min(round_size, trial_count - start))]
        configs = [config for trial in trials for config in sweep.create_configs(trial.params)]
        scores = np.zeros(len(configs))
        for index, outcome in map_groups(client, score_batch, configs, group_configs(configs)):
            scores[index] = get_result(outcome, math.nan)
        for trial, score in zip(trials, scores.reshape(len(trials), -1).mean(axis=1), strict=True):
            finish_trial(study, trial, score)
        advance(len(trials))


def run_sweep(
    sweep: Sweep, directory: Path, scheduler: str | None = None, worker_count: int | None = None
) -> Mapping[str, Any]:
    """Run the trials that remain, write best.toml, and return the best score and parameters."""
    extremes, best_path = sweep.create_extreme_configs(), directory / "best.toml"
    check_configs(extremes)
    with RunDirectory(directory).lock():
        study = open_study(sweep.model_dump(exclude={"trial_count"}), directory)
        if not study.trials and best_path.exists():
            raise ValueError(f"{best_path} is not from the study in {directory}; use another --output-directory")
        finished_count = count_finished_trials(study)
        if finished_count < sweep.trial_count:
            run_trials = run_batched_trials if all(map(get_batch_key, extremes)) else run_staged_trials
            with open_client(scheduler, worker_count, extremes[0].device) as client, create_progress_bar() as progress:
                bar = progress.add_task("Trials", total=sweep.trial_count, completed=finished_count)
                run_trials(
                    sweep, study, client, sweep.trial_count - finished_count, lambda count: progress.advance(bar, count)
                )
        if not study.get_trials(states=(TrialState.COMPLETE,)):
            raise ValueError(
                "No trial has a score: each failed, diverged or ended no episode; raise max_steps or narrow the ranges"
            )
        write_atomic(best_path, format_config(sweep.create_configs(study.best_params)[0]))
    return {"score": study.best_value, "parameters": study.best_params}
