"""The Optuna study of a sweep. No other module uses Optuna's storage, which is below its Study interface."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from nengo_rl.benchmarks.stored_settings import find_differences, flatten_settings, format_settings

FILE_NAME = "study.log"
STUDY_NAME = "sweep"
FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def open_storage(path: Path) -> JournalStorage:
    # Optuna's default lock is a symbolic link, and it waits 30 seconds for one that a killed process left.
    Path(f"{path}.lock").unlink(missing_ok=True)
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def repeat_interrupted_trials(study: optuna.Study, storage: JournalStorage) -> None:
    study_id = storage.get_study_id_from_name(STUDY_NAME)
    for trial in study.get_trials(states=(TrialState.RUNNING,)):
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        storage.set_trial_user_attr(trial_id, "is_interrupted", True)
        study.tell(trial.number, state=TrialState.FAIL)
        study.enqueue_trial(trial.params)


def open_study(definition: Mapping[str, Any], directory: Path) -> optuna.Study:
    """Create or continue the study of `definition` in `directory`, whose lock the caller holds."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = open_storage(directory / FILE_NAME)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=8)
    study = optuna.create_study(
        storage=storage, study_name=STUDY_NAME, direction="maximize", pruner=pruner, load_if_exists=True
    )
    stored, expected = map(flatten_settings, (study.user_attrs.get("definition", definition), definition))
    if names := find_differences([stored, expected]):
        raise ValueError(
            f"{directory} holds a study with other settings: {format_settings(stored, names)}, "
            f"but the sweep has {format_settings(expected, names)}; use another --output-directory"
        )
    study.set_user_attr("definition", json.loads(json.dumps(definition, default=str)))
    repeat_interrupted_trials(study, storage)
    study.sampler = optuna.samplers.TPESampler(seed=len(study.trials))
    return study


def count_finished_trials(study: optuna.Study) -> int:
    return sum(
        "is_interrupted" not in trial.user_attrs for trial in study.get_trials(deepcopy=False, states=FINISHED_STATES)
    )
