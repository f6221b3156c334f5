"""What sweeps rely on in Optuna. After an upgrade of Optuna, a failure here concerns benchmarks/study.py."""

import math
import os

import optuna
import pytest
from optuna.storages.journal import JournalFileOpenLock

from nengo_rl.benchmarks.study import count_finished_trials, open_study

pytestmark = pytest.mark.filterwarnings("error")  # Optuna warns of experimental and deprecated APIs.
DISTRIBUTIONS = {"rate": optuna.distributions.FloatDistribution(0, 1)}


def test_interrupted_trial_is_repeated_without_symbolic_links(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "symlink")
    study = open_study({}, tmp_path)
    study.tell(study.ask(DISTRIBUTIONS), 1.0)
    interrupted = study.ask(DISTRIBUTIONS).params
    study = open_study({}, tmp_path)
    assert count_finished_trials(study) == 1, "Optuna's storage did not mark the interrupted trial"
    assert study.ask(DISTRIBUTIONS).params == interrupted, "Optuna did not repeat the interrupted trial"


def test_lock_of_a_killed_process_is_removed(tmp_path):
    JournalFileOpenLock(str(tmp_path / "study.log")).acquire()
    assert os.listdir(tmp_path) == ["study.log.lock"], "Optuna has renamed the lock file that open_storage removes"
    open_study({}, tmp_path)  # Optuna would wait, and then warn.
    assert os.listdir(tmp_path) == ["study.log"]


@pytest.mark.parametrize(("first", "second"), [(math.inf, -math.inf), (math.nan, math.inf), (1, True)])
def test_edited_definition_is_refused(tmp_path, first, second):
    for _ in range(2):
        open_study({"settings": {"limit": first}}, tmp_path)
    with pytest.raises(ValueError, match=r"other settings: settings\.limit="):
        open_study({"settings": {"limit": second}}, tmp_path)
