import csv

import gymnasium as gym
import numpy as np
import pytest
import tomli_w

import nengo_rl
from nengo_rl.benchmarks.benchmark import execute_runs, run_benchmark
from nengo_rl.benchmarks.experiment import expand_experiment
from nengo_rl.benchmarks.run_storage import store_files
from nengo_rl.runtime.logged_info import add_logged_info
from nengo_rl.runtime.run_directory import RunDirectory

from helpers import call_cli, get_cli_error, read_summary, read_table

TRACK = "nengo_rl/LinearTrack-v0"
LESION = {"target": "encoder.neurons", "fraction": 1.0}
SETTINGS = {"neuron_count": 96, "env_kwargs": {"length": 0.5}, "logged_info": ["path_length"]}
PHASES = [
    {"name": "acquisition", "episodes": 2},
    {"name": "longer", "steps": 100, "env_kwargs": {"length": 1.0}},
    {"name": "probe", "episodes": 2, "is_learning": False, "env_kwargs": {"length": 1.0}},
    {"name": "lesion", "episodes": 1, "lesion": LESION},
    {"name": "recovery", "episodes": 1, "env_kwargs": {"length": 0.25}},
]


def create_agent():
    return nengo_rl.Agent(TRACK, phases=PHASES, wrappers=["gymnasium.wrappers:NormalizeObservation"], **SETTINGS)


def get_arrays(agent):
    columns = {name: values for name, values in agent.history.columns.items() if name != "seconds"}
    return {**agent.state, **columns, "sample_count": agent.env.obs_rms.count}


@pytest.fixture(scope="module")
def finished():
    """An agent after its protocol, and its arrays after the last episode of each phase."""
    agent, arrays = create_agent(), {}
    agent.train(callback=lambda episode: arrays.update({episode.metrics["phase"]: get_arrays(agent)}))
    return agent, arrays


def test_each_phase_has_its_length_and_environment(finished):
    agent, _ = finished
    columns = agent.history.columns
    phases = columns["phase"].astype(int)
    assert np.bincount(phases)[[0, 2, 3, 4]].tolist() == [2, 2, 1, 1]
    np.testing.assert_array_equal(columns["path_length"], np.array([0.5, 1, 1, 0.5, 0.25])[phases])
    assert (columns["step"] - columns["length"])[phases == 2][0] == columns["step"][1] + 100
    assert agent.run_evaluation(1).columns["path_length"] == 0.25
    with pytest.raises(ValueError, match=r"has ended.*phases=\[\]"):
        agent.train(10)


def test_frozen_and_lesioned_phases_keep_the_weights(finished):
    agent, (_, arrays) = create_agent(), finished
    agent.train(int(arrays[0]["step"][-1]) + 100)
    for name in [*agent.state, "sample_count"]:
        np.testing.assert_array_equal(arrays[2][name], get_arrays(agent)[name])
    np.testing.assert_array_equal(arrays[3]["weights"], arrays[2]["weights"])
    assert arrays[3]["sample_count"] > arrays[2]["sample_count"]
    assert not np.array_equal(arrays[4]["weights"], arrays[3]["weights"])


def test_resuming_within_and_between_phases_is_exact(finished, tmp_path):
    (expected, arrays), agent = finished, create_agent()
    first_end, probe_end = int(arrays[0]["step"][-1]), int(arrays[2]["step"][-1])
    for step, length in ((first_end, 0.5), (first_end + 100, 1), (first_end + 103, 1), (probe_end + 3, 0.5)):
        agent.train(step - agent.step_count)
        agent.save(tmp_path / "agent.npz")
        agent = nengo_rl.Agent.load(tmp_path / "agent.npz")
        assert agent.env.unwrapped.length == length
    agent.train()
    np.testing.assert_equal(get_arrays(agent), get_arrays(expected))
    agent.save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match=r"replaces the env_kwargs \['length'\]"):
        nengo_rl.Agent.load(tmp_path / "agent.npz", env_kwargs={"length": 3.0})


@pytest.mark.parametrize(
    ("phase", "settings", "message"),
    [
        ({"steps": 5}, {}, "either episodes or steps"),
        ({"learning": False}, {}, "unknown key 'phases.1.learning'"),
        ({}, {"max_steps": 10}, "max_steps=10 has no effect with phases"),
        ({}, {"logged_info": ["latncy"]}, "'latncy'.*'latency'"),
        ({}, {"logged_info": ["phase"]}, "cannot have 'phase'"),
        ({"env_kwargs": {"lenght": 1}}, {}, "phase 2, 'last'.*lenght"),
        ({"lesion": LESION | {"target": "cells"}}, {}, "phase 2, 'last'.*encoder.neurons"),
        ({"lesion": LESION | {"fraction": 2}}, {}, "fraction must be between"),
        ({"env_kwargs": {"length": 3}}, {"encoder": "place"}, "change the bounds"),
    ],
)
def test_invalid_protocols_are_refused_before_any_run(tmp_path, phase, settings, message):
    phases = [{"name": "first", "episodes": 1}, {"name": "last", "episodes": 1} | phase]
    values = {"environments": [TRACK], "seeds": [0], "phases": phases, "settings": settings}
    with pytest.raises(ValueError, match=message):
        run_benchmark(expand_experiment(values), tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


def test_phases_need_the_same_spaces_and_an_id():
    phases = [{"name": "small", "episodes": 1}, {"name": "large", "episodes": 1, "env_kwargs": {"map_name": "8x8"}}]
    with pytest.raises(ValueError, match=r"'large'.*but the first phase has"):
        nengo_rl.Agent("FrozenLake-v1", model="random", phases=phases)
    with pytest.raises(ValueError, match="need an environment id"):
        nengo_rl.Agent(gym.make("FrozenLake-v1"), model="random", phases=phases)


def test_logged_fields_must_be_numbers():
    info = {"is_correct": np.True_, "distance": np.array([2.5]), "arm": "left"}
    assert add_logged_info({}, ["is_correct", "distance"], info) == {"is_correct": 1, "distance": 2.5}
    with pytest.warns(UserWarning, match=r"'speed'.*\['is_correct', 'distance'\]"):
        assert np.isnan(add_logged_info({}, ["speed"], info)["speed"])
    with pytest.raises(ValueError, match="is 'left'; expected a number"):
        add_logged_info({}, ["arm"], info)


def test_an_edited_protocol_neither_replaces_nor_joins_earlier_runs(tmp_path):
    def expand_protocol(speed, seeds):
        phases = [{"name": "slow", "episodes": 2}, {"name": "fast", "episodes": 2, "env_kwargs": {"speed": speed}}]
        values = {"environments": [TRACK], "models": ["random"], "seeds": seeds, "phases": phases}
        return expand_experiment(values | {"settings": {"logged_info": ["shortest_steps"]}})

    runs = [*expand_protocol(0.8, [0, 1]), *expand_protocol(1.6, [2, 3])]
    for run in runs:
        store_files(run, execute_runs([run])[0], RunDirectory(tmp_path / run.path))
    assert read_summary(tmp_path / runs[0].path)["phases"] == ["slow", "fast"]
    with pytest.raises(ValueError, match=r"has a run with phases=.*0\.8.*1\.6"):
        run_benchmark(expand_protocol(1.6, [0]), tmp_path)
    call_cli("report", tmp_path, "--measure", "shortest_steps")
    rows = [(row["phase"], row["mean_a"], row["mean_b"]) for row in read_table(tmp_path, "comparisons")]
    assert rows == [("slow", "40", "40"), ("fast", "20", "10")]


def test_train_follows_a_protocol_and_refuses_to_resume_another(tmp_path):
    path, directory = tmp_path / "protocol.toml", tmp_path / "run"
    path.write_text(tomli_w.dumps({"phases": [{"name": "only", "episodes": 2}]}))
    arguments = ["train", TRACK, "--model", "random", "--config", path, "--output-directory", directory]
    call_cli(*arguments, "--logged-info", "latency")
    call_cli(*arguments, "--resume")
    with (directory / "episodes.csv").open() as file:
        assert [float(row["latency"]) / int(row["length"]) for row in csv.DictReader(file)] == [0.125, 0.125]
    path.write_text(tomli_w.dumps({"phases": [{"name": "only", "episodes": 3}]}))
    assert "Cannot resume" in get_cli_error(*arguments, "--resume")
