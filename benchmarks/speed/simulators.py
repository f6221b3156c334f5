"""Compare the three simulators on stock models. It needs nengo-spa, and the extra "dl"."""

import time
import warnings
from typing import Any

import nengo
import numpy as np
import tyro
from numpy.typing import NDArray

import nengo_rl
from nengo_rl.benchmarks.speed.stock_models import MODELS, create_model

COMPARED_STEPS = 500
TIMED_SECONDS = 0.4


def measure_simulator(simulator_type: Any, network: nengo.Network, probe: nengo.Probe) -> tuple[str, float, NDArray]:
    """Return the build and first-step times as text, the best of three step rates, and the output."""
    start_time = time.process_time()
    with simulator_type(network, progress_bar=False) as simulator:
        build_time = time.process_time()
        simulator.run_steps(1)
        compile_time = time.process_time()
        simulator.run_steps(COMPARED_STEPS - 1)
        rates, output = [COMPARED_STEPS / (time.process_time() - compile_time)], simulator.data[probe]
        for _ in range(3):
            step_count, run_time = max(50, int(rates[-1] * TIMED_SECONDS)), time.process_time()
            simulator.run_steps(step_count)
            rates.append(step_count / (time.process_time() - run_time))
    return f"{build_time - start_time:.1f} + {compile_time - build_time:.1f}", max(rates), output


def compare_simulators(
    names: tuple[str, ...] = tuple(MODELS), scale: int = 1, dl: bool = True, rate_neurons: bool = False
) -> None:
    """Print a table row per model: steps/s (build + compile seconds), speed-up and relative L2 error."""
    warnings.simplefilter("ignore")
    simulator_types = [nengo.Simulator, nengo_rl.Simulator] + ([nengo_rl.import_nengo_dl().Simulator] if dl else [])
    for name in names:
        network, probe = create_model(name, scale, nengo.LIFRate() if rate_neurons else nengo.LIF())
        times, rates, outputs = zip(
            *(measure_simulator(type_, network, probe) for type_ in simulator_types), strict=True
        )
        cells = " | ".join(f"{rate:,.0f} ({seconds})" for rate, seconds in zip(rates, times, strict=True))
        error = np.linalg.norm(outputs[1] - outputs[0]) / np.linalg.norm(outputs[0])
        print(f"| {name} | {network.n_neurons:,} | {cells} | {rates[1] / rates[0]:.1f} | {error:.1e} |", flush=True)


if __name__ == "__main__":
    tyro.cli(compare_simulators)
