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
    """Print a table row per size of a vectorized batch.

    The columns are the seconds to create the networks + build them + compile, agent steps/s, the
    last returns, and the number of members that failed.
    """
    env = create_environment(env_id)
    for size in sizes:
        times, networks = [time.perf_counter()], []
        for seed in range(1000, 1000 + size):
            config = create_config(model=model, seed=seed, compile_environment=True)
            with create_network(env, config) as network:
                nengo.Probe(network.environment.episode[LAST_RETURN], sample_every=steps * config.step_duration)
            networks.append(network)
        times.append(time.perf_counter())
        with BatchSimulator(
            networks, config.step_duration, device=device, dtype="float32", is_vectorized=True
        ) as batch:
            times.append(time.perf_counter())
            batch.compile()
            times.append(time.perf_counter())
            batch.run_steps(steps)
            rate = size * steps / (time.perf_counter() - times[-1])
        returns = [data[network.probes[0]][-1, 0] for data, network in zip(batch.data, networks, strict=True)]
        print(
            f"| {size:,} | {' + '.join(f'{seconds:.2f}' for seconds in np.diff(times))} | {rate:,.0f} "
            f"| {np.median(returns):.0f} ({min(returns):.0f} to {max(returns):.0f}) | {len(batch.errors)} |",
            flush=True,
        )


if __name__ == "__main__":
    tyro.cli(measure_batches)
