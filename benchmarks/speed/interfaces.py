"""Speed of both models through each interface, at the usual size and with ten times the weights."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli_w

import nengo_rl
from nengo_rl.benchmarks.speed.agents import PONG, measure_rate
from nengo_rl.runtime.network import create_network

# Settings, and the environment steps of one timing.
CASES: dict[str, tuple[dict[str, Any], int]] = {
    "Actor-critic": ({"env_id": "CartPole-v1"}, 8000),
    "Actor-critic, 10 times": ({"env_id": "CartPole-v1", "neuron_count": 20_000}, 2000),
    "STQN": ({"env_id": PONG, "model": "stqn"}, 8000),
    "STQN, 10 times": ({"env_id": PONG, "model": "stqn", "grid_size": 61, "max_spike_count": 96}, 2000),
}
COMMAND_STEP_FACTOR = 5


def measure_seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def run_command(*arguments: Any) -> None:
    subprocess.run([Path(sys.executable).with_name("nengo-rl"), *map(str, arguments)], check=True, capture_output=True)


def measure_evaluation(agent: nengo_rl.Agent) -> float:
    agent.evaluate(1)
    history = agent.run_evaluation(5)
    return history[-1].step / history[-1].seconds


def measure_python(settings: dict[str, Any], step_count: int, directory: Path) -> dict[str, float]:
    with nengo_rl.Agent(**settings) as agent:
        observation, _ = agent.create_environment().reset(seed=0)
        network = create_network(settings["env_id"], agent.config)
        with nengo_rl.Simulator(network, dt=network.dt, progress_bar=False) as simulator:
            return {
                "`Agent.train`, steps/s": measure_rate(agent.train, step_count),
                "Wired by hand, steps/s": measure_rate(simulator.run_steps, step_count),
                "`evaluate`, steps/s": measure_evaluation(agent),
                "`predict`, calls/s": measure_rate(
                    lambda count: [agent.predict(observation) for _ in range(count)], 100
                ),
                "`save`, ms": 1000 * measure_seconds(agent.save, directory / "agent.npz"),
                "`load`, ms": 1000 * measure_seconds(nengo_rl.Agent.load, directory / "agent.npz"),
            }


def measure_commands(settings: dict[str, Any], step_count: int, directory: Path) -> dict[str, float]:
    """The rates are those of the run's summary. Start-up is the wall time of a run of one step."""
    config, experiment = directory / "config.toml", directory / "experiment.toml"
    settings = settings | {"max_steps": COMMAND_STEP_FACTOR * step_count}
    config.write_text(tomli_w.dumps(settings))
    grid = {"environments": [settings.pop("env_id")], "models": [settings.pop("model", "actor-critic")], "seeds": [0]}
    experiment.write_text(tomli_w.dumps(grid | {"settings": settings}))
    train = ("train", "--config", config, "--output-directory")
    run_command(*train, directory / "train")
    run_command("benchmark", experiment, "--workers", 1, "--output-directory", directory / "benchmark")
    return {
        f"`nengo-rl {command}`, steps/s": json.loads(path.read_text())["steps_per_second"]
        for command in ("train", "benchmark")
        for path in (directory / command).rglob("summary.json")
    } | {"Start-up and exit, ms": 1000 * measure_seconds(run_command, *train, directory / "start", "--max-steps", 1)}


def print_table() -> None:
    columns = []
    for case in CASES.values():
        with tempfile.TemporaryDirectory() as directory:
            columns.append(measure_python(*case, Path(directory)) | measure_commands(*case, Path(directory)))
    print("| |", " | ".join(CASES), "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:,.0f}" for column in columns), "|")


if __name__ == "__main__":
    print_table()
