"""Step rates of the agents' variants and simulators, beside the same network written in stock Nengo."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import nengo
import numpy as np

import nengo_rl
from nengo_rl.runtime.config_files import create_config
from nengo_rl.runtime.network import create_network

PONG = "nengo_rl/PongMidHard-v0"


def measure_rate(run: Callable[[int], Any], step_count: int) -> float:
    """Return the median steps per CPU second of five calls, after one that warms up."""
    durations = []
    for _ in range(6):
        start_time = time.process_time()
        run(step_count)
        durations.append(time.process_time() - start_time)
    return step_count / float(np.median(durations[1:]))


def measure_stock_nengo() -> float:
    """The thesis's network: 4,000 LIF neurons on a dense 512-D SSP, PES, and 50 steps of 1 ms per action."""
    env, encoder = gym.make("CartPole-v1"), nengo_rl.SSPEncoder(4, neuron_count=1, seed=0)
    env.reset(seed=0)
    pointer = np.zeros(512)
    with nengo.Network(seed=0) as network:
        cells = nengo.Ensemble(4000, 512)
        nengo.Connection(nengo.Node(lambda t: pointer), cells, synapse=None)
        learned = nengo.Connection(
            cells.neurons, nengo.Node(size_in=3), transform=np.zeros((3, 4000)), learning_rule_type=nengo.PES()
        )
        nengo.Connection(nengo.Node(np.full(3, 0.1)), learned.learning_rule)

    def run_steps(step_count: int) -> None:
        for _ in range(step_count):
            observation, _, is_terminal, _, _ = env.step(env.action_space.sample())
            pointer[:] = np.fft.irfft(
                np.exp(1j * np.pad(encoder.frequencies @ (env.reset()[0] if is_terminal else observation), 1))
            )
            simulator.run_steps(50)

    with nengo.Simulator(network, progress_bar=False) as simulator:
        return measure_rate(run_steps, 5)


def measure_hand_wired(has_pes: bool) -> float:
    """With `has_pes`, an added ensemble of 200 stock LIF neurons learns the observation by PES."""
    with create_network("CartPole-v1", create_config()) as network:
        if has_pes:
            cells, estimate = nengo.Ensemble(200, 4), nengo.Node(size_in=4)
            nengo.Connection(network.environment.observation, cells, synapse=None)
            learned = nengo.Connection(cells, estimate, transform=np.zeros((4, 4)), learning_rule_type=nengo.PES())
            nengo.Connection(estimate, learned.learning_rule)
            nengo.Connection(network.environment.observation, learned.learning_rule, transform=-1)
            nengo.Probe(estimate)
    with nengo_rl.Simulator(network, dt=0.05, progress_bar=False) as simulator:
        return measure_rate(simulator.run_steps, 8000)


def measure_training(step_count: int, env_id: str = "CartPole-v1", **settings: Any) -> float:
    with nengo_rl.Agent(env_id, **settings) as agent:
        return measure_rate(agent.train, step_count)


MEASUREMENTS: dict[str, Callable[[], float]] = {
    "Stock Nengo, CartPole": measure_stock_nengo,
    "Actor-critic, CartPole": lambda: measure_training(8000),
    "... wired by hand": lambda: measure_hand_wired(has_pes=False),
    "... with a stock ensemble and PES": lambda: measure_hand_wired(has_pes=True),
    "... compiled environment": lambda: measure_training(8000, compile_environment=True),
    "... 4,000 neurons": lambda: measure_training(8000, neuron_count=4000),
    "... SSP encoder": lambda: measure_training(1500, encoder="ssp"),
    "... stock LIF at dt = 0.001": lambda: measure_training(200, neuron_type="LIF"),
    "... nengo.Simulator": lambda: measure_training(500, backend="nengo"),
    "STQN, Pong": lambda: measure_training(10_000, PONG, model="stqn"),
    "... compiled environment ": lambda: measure_training(20_000, PONG, model="stqn", compile_environment=True),
    "... nengo.Simulator ": lambda: measure_training(50, PONG, model="stqn", backend="nengo"),
    "Actor-critic, CartPole, NengoDL": lambda: measure_training(500, backend="nengo-dl"),
    "STQN, Pong, NengoDL": lambda: measure_training(100, PONG, model="stqn", backend="nengo-dl"),
}

if __name__ == "__main__":
    for name, measure in MEASUREMENTS.items():
        print(f"| {name.strip()} | {measure():,.0f} |", flush=True)
