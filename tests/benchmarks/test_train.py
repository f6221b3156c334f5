import errno
import json
import os
import signal
import subprocess
import sys

import imageio.v2 as imageio
import numpy as np
import pytest

from nengo_rl import Agent
from nengo_rl.runtime.episode_log import read_columns
from nengo_rl.runtime.run_directory import RunDirectory

from environments import FAULTY
from helpers import (
    COMMAND,
    PONG,
    call_cli,
    get_cli_error,
    mark_extra,
    read_episodes,
    read_summary,
    run_process,
    wait_until,
)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(directory, *arguments):
    call_cli("train", *arguments, "--output-directory", directory)


def test_run_directory_is_complete_and_its_configuration_repeats_the_run(tmp_path):
    call_cli("train", "CartPole-v1", "--stop-when-solved", "--actor-rate", 0.25)
    first = tmp_path / "runs/CartPole-v1-seed0"
    summary, rows = read_summary(first), read_episodes(first)
    assert rows[0] == "episode,step,return,length"
    returns = [float(row.split(",")[2]) for row in rows[1:]]
    assert (summary["solved"], summary["episodes"], summary["mean_return"]) == (
        True,
        len(returns),
        pytest.approx(np.mean(returns[-20:])),
    )
    assert summary["solved_at_step"] == summary["steps"] == sum(returns)
    assert imageio.imread(first / "learning_curve.png").std() > 0
    assert run_process(COMMAND, "train", "--config", first / "config.toml").returncode == 0
    assert read_episodes(tmp_path / "runs/CartPole-v1-seed0-2") == rows


def test_seeds_differ_and_kwargs_and_wrappers_apply(tmp_path):
    for seed in (0, 1):
        train(
            seed,
            "CartPole-v1",
            "--seed",
            seed,
            "--max-steps",
            200,
            "--env-kwargs",
            "sutton_barto_reward=true",
            "max_episode_steps=15",
            "--wrappers",
            "gymnasium.wrappers:TimeAwareObservation",
        )
    agent = Agent.load(tmp_path / "0")
    assert (agent.env.observation_space.shape, agent.history.columns["length"].max(), agent.history.returns.max()) == (
        (5,),
        15,
        0,
    )
    assert read_episodes(tmp_path / "0") != read_episodes(tmp_path / "1")


def test_stqn_trains_and_evaluates_with_measures_and_video(tmp_path, capsys):
    train("run", PONG, "--model", "stqn", "--preset", "paper", "--max-steps", 4000)
    call_cli("evaluate", "run", "--episodes", 1, "--video", "game.mp4")
    for result in (read_summary(tmp_path / "run"), json.loads(capsys.readouterr().out.splitlines()[-1])):
        assert 0 < result["hit_rate"] < 1
        assert min(result[name] for name in ("rally_length", "hit_error", "miss_error", "accuracy")) > 0
    columns, history = read_columns(tmp_path / "run/episodes.csv"), Agent.load("run").history
    assert list(columns)[5:] == list(history[0].metrics)
    np.testing.assert_array_equal(np.array(columns["hits"], float), history.columns["hits"])
    with imageio.get_reader("game.mp4") as reader:
        assert reader.get_data(500).shape == (320, 320, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Nonsense-v0"], "'Nonsense-v0'"),
        (["missing_module:Name-v0"], "missing_module"),
        (["CartPole-v1", "--encoder", "hexagon"], "'hexagon'"),
        (["CartPole-v1", "--preset", "fastest"], "'fastest'"),
        (["CartPole-v1", "--critic-rate", "nan"], "critic_rate = nan"),
        (["CartPole-v1", "--env-kwargs", "colour=red"], "colour"),
        (["CartPole-v1", "--model", "stqn"], "plays only"),
        (["CartPole-v1", "--model", "oracle"], "plays only"),
        (["Pendulum-v1", "--stop-when-solved"], "--reward-threshold"),
        (["CartPole-v1", "--resume"], "no run to resume"),
        (["--config", "missing.toml"], "missing.toml"),
        ([], "Pass an environment id"),
    ],
)
def test_invalid_input_gets_one_line_and_creates_nothing(tmp_path, arguments, message):
    assert message in get_cli_error("train", *arguments)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("module_name", "arguments", "extra"),
    [
        ("cv2", ["train", "CartPole-v1", "--observation", "pixels"], "pixels"),
        ("nengo_gui", ["gui", "CartPole-v1"], "gui"),
        ("nengo_dl", ["train", "CartPole-v1", "--backend", "nengo-dl"], "dl"),
        ("minigrid", ["train", "MiniGrid-Empty-8x8-v0"], "minigrid"),
        ("popgym", ["train", "popgym-RepeatPreviousEasy-v0"], "popgym"),
    ],
)
def test_missing_extra_is_named(module_name, arguments, extra):
    script = f"import sys; sys.modules[{module_name!r}] = None\n"
    script += f"from nengo_rl.benchmarks.cli import run_cli; run_cli({arguments})"
    assert run_process(sys.executable, "-c", script).stderr.endswith(f"'uv sync --extra {extra}'\n")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("reward", "reward: got nan"),
        ("observation", "observation: element 2 is inf"),
        ("shape", "expected shape (4,), got (3,)"),
    ],
)
def test_invalid_environment_output_names_the_field_and_step(tmp_path, fault, message):
    error = get_cli_error("train", FAULTY, "--env-kwargs", f"fault={fault}", "--output-directory", "run")
    assert message in error
    assert "step 300" in error
    assert 0 < np.abs(Agent.load("run").state["weights"]).max() < np.inf
    assert read_summary(tmp_path / "run")["status"] == "failed"


def test_environment_exception_keeps_its_traceback_and_a_checkpoint():
    result = run_process(COMMAND, "train", FAULTY, "--env-kwargs", "fault=exception", "--output-directory", "run")
    assert result.returncode == 1
    assert "environments.py" in result.stderr
    assert result.stderr.endswith("ValueError: the motor overheated\n")
    assert json.loads(run_process(COMMAND, "evaluate", "run", "--episodes", 1).stdout)["mean_return"] > 0


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_resumes_to_the_same_episodes(tmp_path, signal_number):
    arguments = [FAULTY, "--env-kwargs", "delay=0.0005", "--max-steps", "3000", "--checkpoint-interval", "0.5"]
    train("whole", *arguments)
    run = tmp_path / "run"
    with subprocess.Popen([COMMAND, "train", *arguments, "--output-directory", run]) as process:
        wait_until(lambda: (run / "episodes.csv").exists() and len(read_episodes(run)) > 12)
        process.send_signal(signal_number)
    assert process.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
    assert Agent.load(run).step_count < 3000
    assert read_summary(run)["status"] == ("running" if signal_number == signal.SIGKILL else "interrupted")
    train(run, *arguments, "--resume")
    assert read_episodes(run) == read_episodes(tmp_path / "whole")


def test_resume_extends_a_finished_run_but_refuses_other_settings(tmp_path):
    train("whole", "CartPole-v1", "--max-steps", 2000)
    train("run", "CartPole-v1", "--max-steps", 777)
    assert "with seed=3: it was trained with seed=0" in get_cli_error(
        "train", "--output-directory", "run", "--resume", "--seed", 3
    )
    train("run", "--resume", "--max-steps", 2000)
    assert read_episodes(tmp_path / "run") == read_episodes(tmp_path / "whole")


def test_existing_files_survive_a_second_run_a_concurrent_run_and_a_full_disk(tmp_path, monkeypatch):
    def read_files():
        return {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir() if path.name != ".lock"}

    def raise_disk_full(file, **arrays):
        file.write(b"partial")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    arguments = ["train", "CartPole-v1", "--max-steps", 300, "--output-directory", "run"]
    call_cli(*arguments)
    expected = read_files()
    assert "already exists" in get_cli_error(*arguments)
    with RunDirectory("run").lock():
        assert "Another run" in get_cli_error(*arguments, "--resume")
    assert "Not a directory" in get_cli_error(*arguments[:-1], "run/config.toml/nested")
    monkeypatch.setattr(np, "savez", raise_disk_full)
    assert "checkpoint.npz: No space left" in get_cli_error(*arguments, "--resume")
    assert read_files() == expected


@mark_extra("tensorboardX")
def test_tensorboard_log_has_every_episode(tmp_path):
    train("run", "CartPole-v1", "--max-episodes", 7, "--tensorboard")
    (path,) = (tmp_path / "run/tensorboard").iterdir()
    assert path.read_bytes().count(b"episode/return") == 7
