"""Run the missing trials of the comparison, and print its tables."""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import tyro

from nengo_rl.benchmarks.baselines.peer_settings import CPU_TIMEOUT, TUNED_SETTINGS
from nengo_rl.benchmarks.comparison.medians import Median, compute_median
from nengo_rl.benchmarks.comparison.trials import Trial, load_trial, run_agent_trial, run_peer_trial

AGENT_SEEDS = range(1000, 1010)
PEER_SEEDS = range(1000, 1005)
MEASURES = ("steps", "cpu_seconds")
# The order affects only the running time: a strong first peer censors the others sooner.
PEERS = {
    "CartPole-v1": ("ppo", "sbx-ppo", "sbx-dqn", "dqn"),
    "Acrobot-v1": ("sbx-ppo", "ppo", "sbx-dqn", "dqn"),
    "MountainCar-v0": ("sbx-ppo", "sbx-dqn", "ppo", "dqn"),
    "LunarLander-v3": ("sbx-dqn", "dqn", "sbx-ppo", "ppo"),
}


def measure_peer(env_id: str, model: str, best: Sequence[float], directory: Path) -> list[Median]:
    """Return the median of each measure. Trials stop once neither median can be below `best`."""
    limits = TUNED_SETTINGS[model.removeprefix("sbx-"), env_id].schedule_steps or 0, CPU_TIMEOUT
    trials: list[Trial] = []
    for seed in PEER_SEEDS:
        run_trial = partial(
            run_peer_trial, model=model, env_id=env_id, seed=seed, best_steps=best[0], best_seconds=best[1]
        )
        trials.append(load_trial(directory / f"{env_id}_{model}_{seed}.json", run_trial))
        medians = [
            compute_median(trials, name, len(PEER_SEEDS), limit) for name, limit in zip(MEASURES, limits, strict=True)
        ]
        if all(median.is_exact or median.value >= bound for median, bound in zip(medians, best, strict=True)):
            break
    solved_count = sum(trial["outcome"] == "solved" for trial in trials)
    cells = medians[0].format(1000), medians[1].format(), ""
    print(f"| {env_id} | {model} | {solved_count} of {len(trials)} |", " | ".join(cells), "|")
    return medians


def measure_agent(env_id: str, is_cached: bool, directory: Path) -> list[float]:
    """Return the median of each measure."""
    name, cache_directory = ("nengo-rl-cached", directory / f"{env_id}_cache") if is_cached else ("nengo-rl", None)
    trials = [
        load_trial(directory / f"{env_id}_{name}_{seed}.json", partial(run_agent_trial, env_id, seed, cache_directory))
        for seed in AGENT_SEEDS
    ]

    def format_range(measure: str, unit: float = 1) -> str:
        values = [trial[measure] / unit for trial in trials]
        return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"

    solved_count = sum(trial["outcome"] == "solved" for trial in trials)
    cells = format_range("steps", 1000), format_range("cpu_seconds"), "" if is_cached else format_range("final_return")
    print(f"| {env_id} | {name} | {solved_count} of {len(trials)} |", " | ".join(cells), "|")
    return [statistics.median(trial[measure] for trial in trials) for measure in MEASURES]


def compare_with_peers(output_directory: Path = Path("runs/comparison"), censor_seconds: float = CPU_TIMEOUT) -> None:
    """Print the steps and CPU seconds to solve each task, and our ratios to the best peer.

    Args:
        output_directory: Holds one file per trial; a second call reuses them.
        censor_seconds: CPU seconds after which a peer's trial stops, if it is past the best peer's
            steps. The ratio of times is then an upper bound.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    print("| Task | Model | Solved | Thousand steps | CPU seconds | Final return |")
    ratios = {}
    for env_id, models in PEERS.items():
        best = [float("inf")] * 2
        for model in models:
            medians = measure_peer(env_id, model, (best[0], min(best[1], censor_seconds)), output_directory)
            best = [min(value, median.value) for value, median in zip(best, medians, strict=True)]
        (steps, seconds), (_, cached_seconds) = (
            measure_agent(env_id, flag, output_directory) for flag in (False, True)
        )
        ratios[env_id] = [steps / best[0], seconds / best[1], cached_seconds / best[1]]
    ratios["Geometric mean"] = [statistics.geometric_mean(column) for column in zip(*ratios.values(), strict=True)]
    print("\n| Ratio to the best peer | Steps | CPU time | CPU time, cached |")
    for name, row in ratios.items():
        print(f"| {name} |", " | ".join(f"{ratio:.3f}" for ratio in row), "|")


if __name__ == "__main__":
    tyro.cli(compare_with_peers)
