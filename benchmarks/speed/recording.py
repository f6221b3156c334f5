"""The cost of recording and of counting spikes. The arguments are any of: rate, counter, startup, memory."""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import nengo_rl
from nengo_rl.benchmarks.speed.agents import PONG

SEED = 1000
# The environment, its settings, and the targets with the spike counts of all spiking neurons.
CASES: dict[str, tuple[str, dict[str, Any], list[str]]] = {
    "Actor-critic": ("CartPole-v1", {}, ["encoder.neurons"]),
    "STQN": (PONG, {"model": "stqn"}, ["stqn.place_cells.neurons", "stqn.pfc.neurons"]),
}


def measure_seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time


def format_ratios(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"


def compare_rates(
    name: str, agent: nengo_rl.Agent, control: nengo_rl.Agent, repeat_count: int, step_count: int
) -> None:
    """Print the ratio of the step rates of two agents, which take the same steps in alternating segments."""
    pairs = [[measure_seconds(x.train, step_count) for x in (agent, control)] for _ in range(repeat_count + 1)][1:]
    rate = step_count / statistics.median(seconds for _, seconds in pairs)
    print(
        f"| {name} | {rate:,.0f} steps/s | {format_ratios([second / first for first, second in pairs])} |", flush=True
    )


def omit_spike_counter() -> AbstractContextManager[Any]:
    return mock.patch("nengo_rl.runtime.network_runner.create_spike_counter", return_value=None)


def measure_recording() -> None:
    for name, (env_id, settings, targets) in CASES.items():
        for kind, suffix, file_name in (
            ("counts", "", None),
            ("counts to disk", "", "a.npz"),
            ("times", ".spike_times", None),
        ):
            with ExitStack() as stack:
                directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                agent, control = (stack.enter_context(nengo_rl.Agent(env_id, seed=SEED, **settings)) for _ in range(2))
                with ExitStack() as recording:
                    output = file_name and directory / file_name
                    recording.enter_context(agent.record_training([x + suffix for x in targets], output=output))
                    compare_rates(f"{name}, spike {kind}", agent, control, 5, 2000)
                    print(f"| ... closing | {1e6 * measure_seconds(recording.close) / agent.step_count:.1f} us/step |")


def measure_counter() -> None:
    for name, (env_id, settings, _) in CASES.items():
        with omit_spike_counter():
            control = nengo_rl.Agent(env_id, seed=SEED, **settings)
        with control, nengo_rl.Agent(env_id, seed=SEED, **settings) as agent:
            compare_rates(f"{name}, spike counter", agent, control, 51, 400)


def measure_startup() -> None:
    """Time the construction and the first step. Each repeat has another size, so that no compilation is cached."""

    def start_agent(env_id: str, settings: dict[str, Any], has_counter: bool) -> None:
        with nullcontext() if has_counter else omit_spike_counter(), nengo_rl.Agent(env_id, **settings) as agent:
            agent.train(1)

    for (name, (env_id, settings, _)), size_name, size in zip(
        CASES.items(), ("neuron_count", "pfc_count"), (2000, 64), strict=True
    ):
        ratios = []
        for index in range(6):
            order = (True, False) if index % 2 else (False, True)
            sized = settings | {size_name: size + 1 + index}
            seconds = {flag: measure_seconds(start_agent, env_id, sized, flag) for flag in order}
            ratios.append(seconds[True] / seconds[False])
        print(f"| {name}, start-up | {seconds[False]:.2f} s | {format_ratios(ratios[1:])} |", flush=True)


def measure_memory() -> None:
    def print_peak(name: str) -> None:
        print(f"| {name} | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MiB |", flush=True)

    env_id, _, targets = CASES["Actor-critic"]
    with tempfile.TemporaryDirectory() as directory, nengo_rl.Agent(env_id, seed=SEED) as agent:
        output = Path(directory) / "recording.npz"
        with agent.record_training(targets, output=output):
            for step_count in (10_000, 100_000, 1_000_000):
                agent.train(step_count - agent.step_count)
                print_peak(f"{step_count:,} steps")
        print_peak(f"Closed, {output.stat().st_size / 2**30:.1f} GiB")


MEASUREMENTS = {
    "memory": measure_memory,
    "rate": measure_recording,
    "counter": measure_counter,
    "startup": measure_startup,
}

if __name__ == "__main__":
    for measurement in sys.argv[1:] or MEASUREMENTS:
        MEASUREMENTS[measurement]()
