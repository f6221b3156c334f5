"""Bayesian search. A trial trains in stages, and Optuna can prune it between them."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from distributed import Client, as_completed
from numpy.typing import NDArray
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from nengo_rl.benchmarks.batches import MAX_BATCH_SIZE, get_batch_key, group_configs, train_batch
from nengo_rl.benchmarks.benchmark import check_configs
from nengo_rl.benchmarks.cluster import open_client
from nengo_rl.benchmarks.progress import create_progress_bar
from nengo_rl.benchmarks.sweep_space import Sweep
from nengo_rl.config import RunConfig
from nengo_rl.runtime.agent import Agent, DivergenceError
from nengo_rl.runtime.config_files import format_config
from nengo_rl.runtime.files import write_atomic
from nengo_rl.runtime.run_directory import RunDirectory

STAGE_FRACTIONS = (0.125, 0.25, 0.5, 1.0)
SCORE_WINDOW = 100
FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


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
                for name, value in config.select("max_steps", "max_episodes").items()
                if value
            }
            settings = budget | config.select("backend", "device")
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


def open_study(sweep: Sweep, directory: Path) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(JournalFileBackend(str(directory / "study.log")))
    pruner = optuna.pruners.MedianPruner(n_startup_trials=8)
    study = optuna.create_study(
        storage=storage, study_name="sweep", direction="maximize", pruner=pruner, load_if_exists=True
    )
    definition = sweep.model_dump(mode="json", exclude={"trial_count"})
    if study.user_attrs.get("definition", definition) != definition:
        raise ValueError(
            f"{directory} holds a study with other settings, seeds or parameters; use another --output-directory"
        )
    study.set_user_attr("definition", definition)
    for trial in study.get_trials(states=(TrialState.RUNNING,)):  # Left by an interrupted sweep.
        storage.set_trial_user_attr(trial._trial_id, "is_interrupted", True)
        study.tell(trial.number, state=TrialState.FAIL)
        study.enqueue_trial(trial.params)
    study.sampler = optuna.samplers.TPESampler(seed=len(study.trials), constant_liar=True)
    return study


def count_finished_trials(study: optuna.Study) -> int:
    return sum(
        "is_interrupted" not in trial.user_attrs for trial in study.get_trials(deepcopy=False, states=FINISHED_STATES)
    )


def finish_trial(study: optuna.Study, trial: optuna.Trial, score: float) -> None:
    if math.isfinite(score):
        study.tell(trial, score)
    else:
        study.tell(trial, state=TrialState.FAIL)


def run_staged_trials(sweep: Sweep, study: optuna.Study, client: Client, trial_count: int, advance: Any) -> None:
    futures, stages = as_completed(loop=client.loop), {}
    distributions = {name: parameter.create_distribution() for name, parameter in sweep.parameters.items()}

    def submit_stage(trial: optuna.Trial, stage: int, checkpoints: list[bytes]) -> None:
        future = client.submit(
            train_stage, sweep.create_configs(trial.params), STAGE_FRACTIONS[stage], checkpoints, pure=False
        )
        stages[future] = trial, stage
        futures.add(future)

    while trial_count or stages:
        while trial_count and len(stages) <= len(client.nthreads()):
            submit_stage(study.ask(distributions), 0, [])
            trial_count -= 1
        future = next(futures)
        (trial, stage), (score, checkpoints) = stages.pop(future), future.result()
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
        groups, scores = group_configs(configs), np.zeros(len(configs))
        futures = [client.submit(score_batch, [configs[index] for index in group], pure=False) for group in groups]
        for group, future in zip(groups, futures, strict=True):
            scores[group] = future.result()
        for trial, score in zip(trials, scores.reshape(len(trials), -1).mean(axis=1), strict=True):
            finish_trial(study, trial, score)
        advance(len(trials))


def run_sweep(
    sweep: Sweep, directory: Path, scheduler: str | None = None, worker_count: int | None = None
) -> Mapping[str, Any]:
    """Run the trials that remain, write best.toml, and return the best score and parameters."""
    extremes = sweep.create_extreme_configs()
    check_configs(extremes)
    with RunDirectory(directory).lock():
        study = open_study(sweep, directory)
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
                "No trial has a score: each diverged or ended no episode; raise max_steps or narrow the ranges"
            )
        write_atomic(directory / "best.toml", format_config(sweep.create_configs(study.best_params)[0]))
    return {"score": study.best_value, "parameters": study.best_params}
