"""Runs are never mixed or overwritten."""

import math
import shutil

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nengo_rl.benchmarks.benchmark import execute_run, format_failure, run_benchmark
from nengo_rl.benchmarks.experiment import assign_paths, expand_experiment
from nengo_rl.benchmarks.run_storage import find_condition_directories, is_finished, store_files
from nengo_rl.benchmarks.training import run_training
from nengo_rl.runtime.episode_log import read_columns
from nengo_rl.runtime.files import open_atomic, write_atomic
from nengo_rl.runtime.history import History
from nengo_rl.runtime.run_directory import RunDirectory

from environments import FAULTY
from helpers import call_cli, get_cli_error, read_summary, read_table

GAMMA, LAMBDA = "\N{GREEK SMALL LETTER GAMMA}=0.9", "\N{GREEK SMALL LETTER LAMDA}=0.9"
BASE = {"environments": [FAULTY], "models": ["random"], "seeds": [0], "settings": {"max_steps": 200}}


def create_runs(*names, **changes):
    return expand_experiment(BASE | {"overrides": {name: {} for name in names or [""]}} | changes)


def store_run(run, output_directory):
    directory = RunDirectory(output_directory / run.path)
    store_files(run, execute_run(run, None), directory)
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.path.iterdir()}


@given(st.lists(st.text("aA _/.\u00e9e\u0301", min_size=1, max_size=3), min_size=1, max_size=8, unique=True))
@example([GAMMA, LAMBDA, "x<1", "x>1", "fast", "FAST", "\u00e9", "e\u0301", GAMMA * 90 + "1", GAMMA * 90 + "2"])
def test_distinct_labels_have_distinct_directories(names):
    paths = [run.path for run in create_runs(*names)]
    assert len({str(path).casefold() for path in paths}) == len(names)
    assert max(len(part.encode()) for path in paths for part in path.parts) < 255


def test_label_shows_the_encoder_of_an_override():
    overrides = {"slow": {"encoder": "raw"}, "fast": {}}
    runs = create_runs(models=["actor-critic", "random"], encoders=["grid", "ssp"], overrides=overrides)
    assert [(run.label, getattr(run.config, "encoder", None)) for run in runs] == [
        ("actor-critic raw slow", "raw"),
        ("actor-critic grid fast", "grid"),
        ("actor-critic ssp fast", "ssp"),
        ("random slow", None),
        ("random fast", None),
    ]
    runs = create_runs(models=["actor-critic"], overrides={"slow": {"encoder": "raw"}, "raw": {"encoder": "raw"}})
    assert [run.label for run in runs] == ["actor-critic raw slow", "actor-critic raw"]


def test_label_keeps_its_directory_when_the_experiment_changes(tmp_path, capsys):
    first, second = (store_run(run, tmp_path) for run in create_runs("x<1", GAMMA))
    second.path.parent.rename(second.path.parent.with_name("random_=0.9"))  # Its name in version 0.1.0.
    run_benchmark(create_runs(GAMMA, "x<1"), tmp_path)
    assert "2 of 2 runs are already finished" in capsys.readouterr().out
    new, old = assign_paths(create_runs("x>1", "x<1"), find_condition_directories(tmp_path))
    assert tmp_path / old.path == first.path != tmp_path / new.path


def test_edited_experiment_with_new_seeds_is_not_pooled(tmp_path):
    for seed, max_steps in enumerate((200, 100)):
        store_run(*create_runs(seeds=[seed], settings={"max_steps": max_steps}), tmp_path)
    call_cli("report", tmp_path)
    assert [row["label"] for row in read_table(tmp_path)] == ["random (max_steps=200)", "random (max_steps=100)"]


def test_unfinished_run_survives_other_settings_and_a_repetition_without_results(tmp_path):
    (run,), (edited,) = create_runs(settings={"env_kwargs": {"fault": "exception"}}), create_runs()
    directory = store_run(run, tmp_path)
    expected = read_files(directory)
    with pytest.raises(ValueError, match=r'max_steps=150000, env_kwargs\.fault="exception", but'):
        run_benchmark([edited], tmp_path)
    with pytest.raises(ValueError, match="has a run with"):
        store_run(edited, tmp_path)
    assert read_files(directory) == expected
    store_files(run, format_failure(run, OSError("no worker"), {}), directory)
    assert all(path.read_bytes() == expected[path] for path in (directory.checkpoint, directory.episodes))


def test_run_with_a_nan_setting_is_recognized(tmp_path):
    (run,) = create_runs(settings={"max_steps": 100, "env_kwargs": {"marker": math.nan}})
    assert is_finished(run, store_run(run, tmp_path))


def test_resumed_run_keeps_its_label_and_is_not_finished_until_it_ends(tmp_path):
    (run,) = create_runs(GAMMA, evaluation_episodes=2)
    directory = store_run(run, tmp_path)
    call_cli("train", "--resume", "--output-directory", directory.path)
    assert is_finished(run, directory)
    summaries = []
    config = run.config.model_copy(update={"max_steps": 400})
    run_training(config, directory, resume=True, on_progress=lambda _: summaries.append(read_summary(directory.path)))
    assert [(summary["status"], summary["steps"]) for summary in (summaries[0], summaries[-1])] == [
        ("running", 200),
        ("finished", 400),
    ]
    assert {summary["label"] for summary in summaries} == {f"random {GAMMA}"}
    assert "evaluation" not in summaries[-1]


def test_resume_without_a_checkpoint_or_with_a_spent_budget_changes_nothing(tmp_path):
    directory = store_run(*create_runs(), tmp_path)
    arguments, expected = ["train", "--resume", "--output-directory", directory.path], read_files(directory)
    assert "already 200" in get_cli_error(*arguments, "--max-steps", 100)
    assert "max_episodes=1" in get_cli_error(*arguments, "--max-episodes", 1)
    shutil.move(directory.checkpoint, tmp_path)
    assert "checkpoint.npz is missing" in get_cli_error(*arguments)
    del expected[directory.checkpoint]
    assert read_files(directory) == expected


def test_metric_columns_follow_the_fixed_ones_and_their_names_stay_text(tmp_path):
    directory, history = RunDirectory(tmp_path), History()
    directory.replace_episodes(history)
    for step in (1, 2):
        history.append(step, 0.5, 1, 0.0, {"=a,b": step / 4, "phase": math.nan})
        directory.append_episodes(history)
    assert directory.episodes.read_text().splitlines() == [
        'episode,step,return,length,seconds,"\'=a,b",phase',
        "1,1,0.5,1,0.000,0.25,nan",
        "2,2,0.5,1,0.000,0.5,nan",
    ]
    assert read_columns(directory.episodes)["'=a,b"] == ("0.25", "0.5")


def test_concurrent_writers_of_a_file_are_not_mixed(tmp_path):
    with open_atomic(tmp_path / "file") as file:
        file.write(b"last")
        write_atomic(tmp_path / "file", "the first writer to end")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"last"]
