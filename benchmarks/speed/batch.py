"""Throughput and learning of batches of agents with compiled environments."""

import time

import nengo
import numpy as np
import tyro

from nengo_rl.backends import BatchSimulator
from nengo_rl.envs.compiled import LAST_RETURN
from nengo_rl.envs.factory import create_environment
from nengo_rl.runtime.config_files import create_config
from nengo_rl.runtime.network import create_network


def measure_batches(
    sizes: tuple[int, ...] = (1, 64, 1024, 8192),
    env_id: str = "CartPole-v1",
    model: str = "actor-critic",
    steps: int = 10_000,
    device: str = "gpu",
) -> None:
    """Print a table row per batch size: build + compile seconds, agent steps/s and the last return."""
    env = create_environment(env_id)
    for size in sizes:
        start_time, networks = time.perf_counter(), []
        for seed in range(1000, 1000 + size):
            config = create_config(model=model, seed=seed, compile_environment=True)
            with create_network(env, config) as network:
                nengo.Probe(network.environment.episode[LAST_RETURN], sample_every=1000 * config.step_duration)
            networks.append(network)
        with BatchSimulator(networks, config.step_duration, device=device) as batch:
            build_time = time.perf_counter()
            batch.run_steps(1)
            compile_time = time.perf_counter()
            batch.run_steps(steps)
            rate = size * steps / (time.perf_counter() - compile_time)
        returns = [data[network.probes[0]][-1, 0] for data, network in zip(batch.data, networks, strict=True)]
        print(
            f"| {size:,} | {build_time - start_time:.0f} + {compile_time - build_time:.0f} | {rate:,.0f} "
            f"| {np.median(returns):.0f} ({min(returns):.0f} to {max(returns):.0f}) | {len(batch.errors)} |",
            flush=True,
        )


if __name__ == "__main__":
    tyro.cli(measure_batches)
