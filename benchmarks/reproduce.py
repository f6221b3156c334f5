"""The built-in experiments: each is an experiment file and a report."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from nengo_rl.benchmarks.baselines.peers import Peer
from nengo_rl.benchmarks.benchmark import run_benchmark
from nengo_rl.benchmarks.experiment import Run, expand_experiment
from nengo_rl.benchmarks.reports.circuit import create_circuit_sections
from nengo_rl.benchmarks.reports.conditioning import create_conditioning_sections
from nengo_rl.benchmarks.reports.locomotion import create_locomotion_sections
from nengo_rl.benchmarks.reports.measures import Measure
from nengo_rl.benchmarks.reports.phase_precession import create_precession_sections
from nengo_rl.benchmarks.reports.report import DEFAULT_MEASURE, create_standard_sections, write_report
from nengo_rl.benchmarks.reports.stqn import create_ablation_sections, create_table_sections
from nengo_rl.benchmarks.reports.successor_skew import create_skew_sections
from nengo_rl.benchmarks.reports.water_maze import create_water_maze_sections
from nengo_rl.runtime.config_files import read_toml


class Reproduction(NamedTuple):
    """A quick run has the first seed only, and at most `quick_steps` steps."""

    quick_steps: int
    note: str
    measure: Measure = DEFAULT_MEASURE
    control: str | None = None


REPRODUCTIONS = {
    "representations": Reproduction(
        2_000,
        "Figures 4.1 to 4.3 of the thesis. The spiking models run for 1,000 episodes. Art-Critic stops after "
        "30,000 steps, far short of the thesis's 1,000 episodes (2,000 on LunarLander).",
    ),
    "pixels": Reproduction(
        200,
        "Figure 4.4 of the thesis, on CartPole. Our regressor runs until the mean return is 300. The thesis's variants "
        "get one seed and 4,000 steps, and its regressor 10,000 images: far less than its 1,000 episodes.",
    ),
    "locomotion": Reproduction(
        2_000,
        "A return is the mean of the last 20 training episodes. PPO has RL Zoo's tuned settings. The costs are those "
        "of reaching PPO's final return, or the best published replay-free return if that is lower.",
    ),
    "minigrid": Reproduction(5_000, "The comparison of Bartlett et al. (2022), under this project's own protocol."),
    "stqn-table": Reproduction(
        20_000,
        "Table 1 of the STQN paper, which trained for 5 million episodes. STQN trains for 2 million frames here, "
        "and the peers for 10,000. QR-DQN stands in for IQN, and recurrent PPO for A3C-LSTM.",
    ),
    "stqn-ablations": Reproduction(
        20_000, "Figures 2 and 3 of the STQN paper, on the MID-HARD task, after 400,000 frames."
    ),
    "stqn-spiking": Reproduction(
        5_000, "STQN with emergent phase precession and LIF classifiers, beside the default, after 400,000 frames."
    ),
    "phase-precession": Reproduction(
        500,
        "Spikes are recorded in 20 laps without learning, and those at rest are left out. Each seed has the medians "
        "over its cells of the circular-linear correlation, the slope (degrees per meter along the run) and the range "
        "(degrees). A shuffle permutes the phases among one cell's spikes.",
        Measure("length"),
    ),
    "circuit": Reproduction(
        500,
        "The maze's criterion is a mean latency over 10 trials of at most twice the shortest, and CartPole's a mean "
        "return of 150 over 20 episodes. Spikes are recorded after training, without learning. An active rate is the "
        "mean over the cells and steps with a spike. A dopamine response is the mean rate in 100 ms.",
    ),
    "water-maze": Reproduction(
        2_000,
        "The criterion is a mean latency over 10 consecutive trials of at most twice the shortest. Trials count from "
        "the start of the phase to the last of those 10. A latency ratio is a phase's mean latency over its mean "
        "shortest latency.",
        Measure("latency"),
        "random",
    ),
    "successor-skew": Reproduction(
        500,
        "Spikes are recorded in 20 laps without learning, after training. A seed's shift and skewness are means over "
        "the cells in the middle half of the track, and are negative against the direction of travel. The field "
        "tests are adjusted together.",
        Measure("length"),
    ),
    "memory": Reproduction(
        1_000,
        "Four tasks of POPGym, and the T-maze with a delay of 20 steps. On POPGym, a run stops at its threshold, "
        "unless it is labelled as continued. Recurrent PPO has RL Zoo's settings for CartPole without velocities.",
    ),
    "conditioning": Reproduction(
        2_000,
        "The TD error during training. Early trials are the rewarded ones among the first 5; late and omitted trials "
        "are those with and without a reward among the last 100. Lines are means over seeds with 95% intervals.",
    ),
}
SECTION_FUNCTIONS = {
    "locomotion": create_locomotion_sections,
    "stqn-table": create_table_sections,
    "stqn-ablations": create_ablation_sections,
    "stqn-spiking": create_table_sections,
    "phase-precession": create_precession_sections,
    "circuit": create_circuit_sections,
    "water-maze": create_water_maze_sections,
    "successor-skew": create_skew_sections,
    "conditioning": create_conditioning_sections,
}


def shorten_run(run: Run, max_steps: int) -> Run:
    phases = run.config.phases
    phases = [phase.model_copy(update={"episodes": None, "steps": max_steps // len(phases)}) for phase in phases]
    budget = {"phases": phases} if phases else {"max_steps": min(run.config.max_steps, max_steps)}
    # The Python environment compiles in a third of the time.
    config = run.config.model_copy(update={**budget, "compile_environment": False})
    if config.observation == "pixels":
        config = config.model_copy(
            update={"regressor_samples": max_steps, "regressor_validation_samples": max_steps // 2}
        )
    return run._replace(config=config, evaluation_episodes=min(run.evaluation_episodes, 1))


def select_runs(name: str, is_quick: bool) -> list[Run]:
    runs = expand_experiment(read_toml(Path(__file__).with_name("experiments") / f"{name}.toml"))
    if is_quick:
        first_runs = (
            run
            for run in runs
            if run.config.seed == runs[0].config.seed and not issubclass(run.config.model_type, Peer)
        )
        runs = [shorten_run(run, REPRODUCTIONS[name].quick_steps) for run in first_runs]
    for module, option, is_affected in (
        ("sb3_contrib", "--group peers", lambda config: issubclass(config.model_type, Peer)),
        ("tf_keras", "--extra dl", lambda config: config.model == "art-critic"),
    ):
        if find_spec(module) is None and (skipped := {run.config.model for run in runs if is_affected(run.config)}):
            print(f"Skipping {', '.join(sorted(skipped))}; 'uv sync {option}' installs what they need.")
            runs = [run for run in runs if run.config.model not in skipped]
    return runs


def run_reproduction(
    name: str, is_quick: bool, directory: Path | None, scheduler: str | None, worker_count: int | None
) -> Path:
    """Run the experiment `name`, and return the page of its report."""
    if name not in REPRODUCTIONS:
        raise ValueError(f"Unknown reproduction {name!r}; expected one of {', '.join(REPRODUCTIONS)}")
    directory = directory or Path("runs", f"{name}-quick" if is_quick else name)
    run_benchmark(select_runs(name, is_quick), directory, scheduler, worker_count)
    quick_steps, note, measure, control = REPRODUCTIONS[name]
    if is_quick:
        note = f"A quick run of one seed and {quick_steps:,} steps, which only checks the procedure."
    return write_report(directory, None, SECTION_FUNCTIONS.get(name, create_standard_sections), note, measure, control)
