import os
import tomllib

import dask.config
import optuna
import pytest
import tomli_w
from distributed import LocalCluster

import nengo_rl
from nengo_rl.benchmarks import batches, benchmark, sweep
from nengo_rl.benchmarks.cluster import open_client
from nengo_rl.benchmarks.experiment import expand_experiment
from nengo_rl.benchmarks.reproduce import REPRODUCTIONS, select_runs
from nengo_rl.benchmarks.run_storage import store_files
from nengo_rl.benchmarks.study import open_storage
from nengo_rl.benchmarks.sweep_space import read_sweep
from nengo_rl.benchmarks.tasks import map_groups
from nengo_rl.runtime.config_files import create_config
from nengo_rl.runtime.run_directory import RunDirectory

from environments import FAULTY
from helpers import ROOT, call_cli, get_cli_error, mark_extra, read_episodes, read_summary

BASE = {"environments": [FAULTY], "seeds": [0, 1], "settings": {"max_steps": 600}}


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
    ):
        yield cluster.scheduler_address


def write_toml(directory, values):
    (directory / "input.toml").write_text(tomli_w.dumps(values))
    return directory / "input.toml"


def load_study(directory):
    return optuna.load_study(study_name="sweep", storage=open_storage(directory / "study.log"))


def test_product_applies_settings_only_to_models_that_have_them():
    runs = expand_experiment(
        BASE
        | {
            "models": ["actor-critic", "random"],
            "encoders": ["grid", "raw"],
            "overrides": {"slow": {"actor_rate": 0.01}},
        }
    )
    assert [(run.label, run.config.seed) for run in runs] == [
        (f"{name} slow", seed) for seed in (0, 1) for name in ("actor-critic grid", "actor-critic raw", "random")
    ]
    assert (runs[1].config.encoder, runs[1].config.actor_rate, runs[2].config.max_steps) == ("raw", 0.01, 600)


@pytest.mark.parametrize("name", ["..", "../../x", "/etc", "a\\..\\b", "."])
def test_names_cannot_leave_the_output_directory(tmp_path, name):
    (run, _) = expand_experiment(BASE | {"environments": [name], "overrides": {name: {}}})
    assert (tmp_path / run.path).resolve().parents[2] == tmp_path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": [1]}, "nearest valid key is 'seeds'"),
        ({"seeds": [1, 1]}, "two runs"),
        ({"seeds": "all"}, "seeds = 'all'"),
        ({"settings": {"seed": 3}}, "use 'seeds'"),
        ({"overrides": {"a": {}, "b": {"discont": 0.5}}}, "'discont'"),
        ({"encoders": ["grid", "hex"]}, "'hex'"),
        ({"environments": ["CartPole-v1", "Missing-v0"]}, "Missing-v0"),
        ({"models": ["actor-critic", "stqn"]}, "plays only"),
        ({"seeds": list(range(100_001))}, "limit is 100,000"),
    ],
)
def test_invalid_experiment_is_refused_before_any_run(tmp_path, changes, message):
    assert message in get_cli_error(
        "benchmark", write_toml(tmp_path, BASE | changes), "--output-directory", tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


def test_killed_worker_and_failing_run_do_not_change_the_other_results(tmp_path, scheduler):
    overrides = {
        "killed": {"env_kwargs": {"fault": "exit", "marker": str(tmp_path / "marker")}},
        "failing": {"env_kwargs": {"fault": "exception"}},
    }
    arguments = [
        "benchmark",
        write_toml(tmp_path, BASE | {"overrides": overrides}),
        "--output-directory",
        tmp_path / "out",
        "--scheduler",
        scheduler,
    ]
    assert "2 of 4 runs failed" in get_cli_error(*arguments)
    assert (tmp_path / "marker").exists()
    (directory,) = (tmp_path / "out").glob("environments*")
    for seed in (0, 1):
        call_cli("train", FAULTY, "--seed", seed, "--max-steps", 600, "--output-directory", tmp_path / str(seed))
        assert read_episodes(directory / f"actor-critic_killed/seed-{seed}") == read_episodes(tmp_path / str(seed))
        assert (
            read_summary(directory / f"actor-critic_failing/seed-{seed}")["error"] == "ValueError: the motor overheated"
        )


def test_run_that_always_kills_its_worker_fails_alone(tmp_path):
    overrides = {fault: {"env_kwargs": {"fault": fault}} for fault in ("SIGKILL", "none", "SystemExit")}
    path = write_toml(tmp_path, BASE | {"models": ["random"], "seeds": [0], "overrides": overrides})
    assert "2 of 3 runs failed" in get_cli_error("benchmark", path, "--output-directory", tmp_path, "--workers", 1)
    errors = [read_summary(next(tmp_path.glob(f"*/random_{fault}/seed-0"))).get("error") for fault in overrides]
    assert errors[0].startswith("KilledWorker")
    assert errors[1:] == [None, "SystemExit: 3"]


def test_trial_that_kills_its_worker_does_not_stop_the_sweep(tmp_path, monkeypatch):
    def train_stage(configs, fraction, checkpoints):
        if configs[0].actor_rate > 0.7:
            os._exit(1)
        return 1.0, []

    monkeypatch.setattr(sweep, "train_stage", train_stage)
    values = {"settings": {"env_id": "CartPole-v1"}, "parameters": {"actor_rate": {"low": 0.0, "high": 1.0}}}
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}):  # As if the restart were slow.
        sweep.run_sweep(read_sweep(values | {"trial_count": 3}), tmp_path, worker_count=1)
    outcomes = {(trial.params["actor_rate"] > 0.7, trial.state.name) for trial in load_study(tmp_path).trials}
    assert outcomes == {(False, "COMPLETE"), (True, "FAIL")}


def test_members_of_a_failed_group_are_repeated_separately(scheduler):
    with open_client(scheduler, None, "cpu") as client:
        outcomes = dict(map_groups(client, lambda group: [1 / x for x in group], [1, 0, 4, 2], [[0, 1, 2], [3]]))
    assert isinstance(outcomes.pop(1), ZeroDivisionError)
    assert outcomes == {0: 1, 2: 0.25, 3: 0.5}


def test_second_call_repeats_only_unfinished_runs(tmp_path, scheduler):
    arguments = ["benchmark", write_toml(tmp_path, BASE), "--output-directory", tmp_path / "out"]
    call_cli(*arguments, "--workers", 1)
    first, second = sorted((tmp_path / "out").rglob("summary.json"))
    modified_time = first.stat().st_mtime_ns
    second.unlink()
    call_cli(*arguments, "--scheduler", scheduler)
    assert (first.stat().st_mtime_ns, read_summary(second.parent)["steps"]) == (modified_time, 600)
    write_toml(tmp_path, BASE | {"settings": {"max_steps": 700}})
    assert "max_steps=600" in get_cli_error(*arguments)


def test_sweep_prunes_resumes_and_writes_the_best_configuration(tmp_path, scheduler):
    values = {
        "settings": {"env_id": "CartPole-v1", "max_steps": 2400},
        "parameters": {"actor_rate": {"low": 1e-4, "high": 0.5, "log": True}},
    }
    for trial_count in (10, 24):
        call_cli(
            "sweep",
            write_toml(tmp_path, values | {"trial_count": trial_count}),
            "--output-directory",
            tmp_path,
            "--scheduler",
            scheduler,
        )
    study = load_study(tmp_path)
    assert len(study.trials) == 24
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    agent = nengo_rl.Agent(config=tmp_path / "best.toml")
    assert agent.config.actor_rate > 0.01
    assert agent.train().returns[-100:].mean() == pytest.approx(study.best_value)
    path = write_toml(tmp_path, values | {"trial_count": 30, "seeds": [5]})
    assert "other settings" in get_cli_error("sweep", path, "--output-directory", tmp_path)


def test_example_files_are_valid():
    examples = {path.stem: tomllib.loads(path.read_text()) for path in (ROOT / "docs/examples").glob("*.toml")}
    assert len(read_sweep(examples["thesis_sweep"]).create_extreme_configs()) == 11
    assert len(expand_experiment(examples["experiment"])) == 18
    assert len(expand_experiment(examples["lesion"])) == 24
    for name in REPRODUCTIONS:
        seed_count = {"water-maze": 10, "successor-skew": 10, "stqn-spiking": 3}.get(name, 5)
        assert len({run.config.seed for run in select_runs(name, is_quick=False)}) == seed_count


def test_gpu_runs_that_differ_in_values_share_a_batch():
    shared = {"env_id": "CartPole-v1", "device": "gpu", "compile_environment": True}
    changes = [{}, {"seed": 1, "actor_rate": 0.5}, {"neuron_count": 10}, {"device": "cpu"}, {"device": "cpu"}]
    assert batches.group_configs([create_config(shared | change) for change in changes]) == [[0, 1], [2], [3], [4]]


@mark_extra("flax")
def test_batched_runs_learn_and_yield_usual_run_directories(tmp_path):
    settings = {"max_steps": 5000, "compile_environment": True}
    runs = expand_experiment(
        {
            "environments": ["CartPole-v1"],
            "seeds": [0],
            "settings": settings,
            "overrides": {"a": {}, "b": {"critic_rate": 500}, "c": {"discount": 0.98}},
        }
    )
    summaries = [
        store_files(run, files, RunDirectory(tmp_path / run.label))
        for run, files in zip(runs, benchmark.execute_runs(runs), strict=True)
    ]
    assert [summary["status"] for summary in summaries] == ["finished", "failed", "finished"]
    agent = nengo_rl.Agent.load(tmp_path / runs[2].label)
    assert agent.step_count == 5000
    assert agent.history.returns[-5:].mean() > 150


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        pytest.param("minigrid", "MiniGrid-Empty-8x8-v0", marks=mark_extra("minigrid")),
        ("stqn-table", "nengo_rl_PongLowEasy-v0"),
    ],
)
def test_quick_reproduction_writes_its_figures(tmp_path, scheduler, name, figure):
    call_cli("reproduce", name, "--quick", "--output-directory", tmp_path, "--scheduler", scheduler)
    assert (tmp_path / "report" / f"{figure}.png").stat().st_size > 10_000
