import csv
import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import nengo
import numpy as np
import pytest
import tomli_w

import nengo_rl
from nengo_rl.benchmarks.cli import run_cli

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("nengo-rl"))
PONG = "nengo_rl/PongMidHard-v0"


def mark_extra(module_name):
    """Skip without an optional dependency, except in CI, where the test then fails."""
    is_skipped = find_spec(module_name) is None and not os.environ.get("CI")
    return pytest.mark.skipif(is_skipped, reason=f"{module_name} is not installed")


def call_cli(*arguments):
    run_cli([str(argument) for argument in arguments])


def get_cli_error(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        call_cli(*arguments)
    message = exit_info.value.code
    assert message.startswith("nengo-rl: error: ")
    assert "\n" not in message
    return message


def run_process(*arguments, **options):
    return subprocess.run(
        [str(argument) for argument in arguments], capture_output=True, text=True, timeout=600, **options
    )


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"The condition was false for {timeout} seconds"
        time.sleep(0.02)


def read_episodes(directory):
    """Return the rows of episodes.csv without the seconds."""
    rows = (line.split(",") for line in (directory / "episodes.csv").read_text().splitlines())
    return [",".join(row[:4] + row[5:]) for row in rows]


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


def write_run(directory, returns, settings=None, metrics=None, **summary):
    """Write a synthetic run directory. `metrics` are further columns of episodes.csv."""
    directory.mkdir()
    header = ",".join(["episode,step,return,length,seconds", *(metrics or {})])
    rows = (
        ",".join(map(str, [index, 10 * index, value, 10, index / 10, *values]))
        for index, (value, *values) in enumerate(zip(returns, *(metrics or {}).values(), strict=True), 1)
    )
    (directory / "episodes.csv").write_text("\n".join([header, *rows, ""]))
    identity = {"env_id": "Env-v0", "model": "random", "status": "finished"}
    (directory / "summary.json").write_text(json.dumps(identity | summary))
    if settings:
        (directory / "config.toml").write_text(tomli_w.dumps(settings))


def read_table(directory, name="summary"):
    """Return the rows of a table in the report on `directory`."""
    with (directory / f"report/{name}.csv").open() as file:
        return list(csv.DictReader(file))


def simulate(network, step_count, simulator_type=nengo_rl.Simulator, **options):
    """Return the data of each probe of `network`."""
    with simulator_type(network, progress_bar=False, **options) as simulator:
        simulator.run_steps(step_count)
    return [simulator.data[probe] for probe in network.all_probes]


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_matches_reference(network, step_count, tolerance, **options):
    expected = simulate(network, step_count, nengo.Simulator, dt=options.get("dt", 0.001))
    for actual, reference in zip(simulate(network, step_count, **options), expected, strict=True):
        assert actual.shape == reference.shape
        assert compute_relative_error(actual, reference) < tolerance


def add_sequence(rows, dt):
    """Add a Node that outputs one row per time step."""
    return nengo.Node(nengo.processes.PresentInput(np.asarray(rows, float), dt))


def wire_actor_critic(env="CartPole-v1", seed=0, environment_options=None, **options):
    with nengo.Network(seed=seed) as model:
        model.environment = environment = nengo_rl.GymnasiumNetwork(env, **environment_options or {})
        model.encoder = nengo_rl.GridCellEncoder(environment.dimensions, neuron_count=1000)
        model.agent = nengo_rl.ActorCritic(model.encoder.neurons, environment.action_space, **options)
        nengo.Connection(environment.observation, model.encoder.input, synapse=None)
        nengo.Connection(environment.feedback, model.agent.feedback, synapse=None)
        nengo.Connection(model.agent.action, environment.action, synapse=None)
    return model
