"""Compare the three simulators on stock models. It needs nengo-spa, and for --dl the extra "dl"."""

import time
import timeit
import warnings
from functools import partial
from typing import Any, NamedTuple

import nengo
import numpy as np
import tyro
from numpy.typing import NDArray

import nengo_rl
from nengo_rl.benchmarks.speed.stock_models import MODELS, create_model

COMPARED_STEPS = 500
TIMED_SECONDS = 0.07


class Measurement(NamedTuple):
    """`rate` is in steps per CPU second, and `step_microseconds` is the time of one call of `step()`."""

    build_seconds: float
    compile_seconds: float
    rate: float
    step_microseconds: float
    output: NDArray


def measure_simulator(simulator_type: Any, network: nengo.Network, probe: nengo.Probe) -> Measurement:
    """The rate and the time of `step()` are the best of several timings."""
    start_time = time.process_time()
    with simulator_type(network, progress_bar=False) as simulator:
        build_time = time.process_time()
        simulator.run_steps(1)
        compile_time = time.process_time()
        simulator.run_steps(COMPARED_STEPS - 1)
        rates, output = [COMPARED_STEPS / (time.process_time() - compile_time)], simulator.data[probe]
        for _ in range(7):
            step_count, run_time = max(8, int(rates[-1] * TIMED_SECONDS)), time.process_time()
            simulator.run_steps(step_count)
            rates.append(step_count / (time.process_time() - run_time))
        step_seconds = min(timeit.repeat(simulator.step, number=5, repeat=20)) / 5
    return Measurement(build_time - start_time, compile_time - build_time, max(rates), 1e6 * step_seconds, output)


def compare_simulators(
    names: tuple[str, ...] = tuple(MODELS), scale: int = 1, dl: bool = False, rate_neurons: bool = False
) -> None:
    """Print a table row per model.

    It has steps/s (build + compile seconds) for Nengo, our default, float32 and optionally NengoDL,
    then our default's speed-up, the microseconds of both `step()` methods, and the relative L2 error.
    """
    warnings.simplefilter("ignore")
    simulator_types = [nengo.Simulator, nengo_rl.Simulator, partial(nengo_rl.Simulator, dtype="float32")]
    simulator_types += [nengo_rl.import_nengo_dl().Simulator] if dl else []
    for name in names:
        network, probe = create_model(name, scale, nengo.LIFRate() if rate_neurons else nengo.LIF())
        results = [measure_simulator(simulator_type, network, probe) for simulator_type in simulator_types]
        cells = [f"{each.rate:,.0f} ({each.build_seconds:.1f} + {each.compile_seconds:.2f})" for each in results]
        reference, ours = results[:2]
        error = np.linalg.norm(ours.output - reference.output) / np.linalg.norm(reference.output)
        cells += [
            f"{ours.rate / reference.rate:.1f}",
            f"{reference.step_microseconds:.0f}, {ours.step_microseconds:.0f}",
        ]
        print(f"| {name} | {network.n_neurons:,} | {' | '.join(cells)} | {error:.1e} |", flush=True)


if __name__ == "__main__":
    tyro.cli(compare_simulators)
