"""The `nengo-rl` command. Each subcommand imports its implementation only when it runs."""

import os
import signal
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro
from tyro.conf import Positional


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None = None
    """Number of local worker processes; by default one per core."""
    scheduler: str | None = None
    """Address of a Dask scheduler to use instead of local processes."""


def load_settings_type() -> type:
    from nengo_rl.benchmarks.cli.flags import create_settings_type

    return create_settings_type()


Cluster = Annotated[ClusterOptions, tyro.conf.arg(name="")]
if TYPE_CHECKING:
    type Settings = Any
else:  # The alias is evaluated only when a command that has settings is parsed.
    type Settings = Annotated[load_settings_type(), tyro.conf.arg(name="")]


def train_agent(
    env_id: Annotated[Positional[str | None], tyro.conf.arg(metavar="ENV_ID")] = None,
    *,
    config: Path | None = None,
    output_directory: Path | None = None,
    resume: bool = False,
    settings: Settings,
) -> None:
    """Train an agent and write its run directory.

    Args:
        env_id: Gymnasium id, such as CartPole-v1 or module:Name-v0.
        config: TOML file with any of the settings; flags override it.
        output_directory: By default a new directory under runs/.
        resume: Continue the run in the output directory.
    """
    from nengo_rl.benchmarks.cli.flags import get_overrides
    from nengo_rl.benchmarks.cli.train import execute_train

    execute_train(config, get_overrides(settings) | ({"env_id": env_id} if env_id else {}), output_directory, resume)


def evaluate_agent(
    directory: Positional[Path],
    *,
    episodes: int = 20,
    video: Path | None = None,
    deterministic: bool = False,
    seed: int | None = None,
    backend: str = "jax",
) -> None:
    """Run a trained agent without learning, and print its returns as JSON.

    Args:
        directory: Run directory or checkpoint file.
        episodes: Number of episodes.
        video: MP4 file for the first episode.
        deterministic: Take the most probable action instead of sampling.
        seed: Seed of the episodes; by default that of the run.
        backend: Simulator: jax, nengo or nengo-dl.
    """
    from nengo_rl.benchmarks.cli.evaluate import execute_evaluate

    execute_evaluate(directory, episodes, video, deterministic, seed, backend)


def open_gui(
    source: Annotated[Positional[str], tyro.conf.arg(metavar="ENV_ID|RUN_DIRECTORY")],
    *,
    script: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
    settings: Settings,
) -> None:
    """Open a new or trained model in Nengo GUI.

    Args:
        source: Gymnasium id, or the run directory of a trained agent.
        script: New file that keeps the script and its layout; by default they are temporary.
        port: Port on 127.0.0.1; 0 selects a free one.
        no_browser: Print the address without opening it.
    """
    from nengo_rl.benchmarks.cli.flags import get_overrides
    from nengo_rl.benchmarks.cli.gui import execute_gui

    execute_gui(source, get_overrides(settings), script, port, not no_browser)


def run_experiment(
    experiment: Annotated[Positional[Path], tyro.conf.arg(metavar="EXPERIMENT.toml")],
    *,
    output_directory: Path | None = None,
    cluster: Cluster,
) -> None:
    """Run every combination in an experiment file, skipping finished runs.

    Args:
        experiment: TOML file of environments, models, encoders, overrides and seeds.
        output_directory: By default runs/ and the file's name.
    """
    from nengo_rl.benchmarks.benchmark import run_benchmark
    from nengo_rl.benchmarks.experiment import expand_experiment
    from nengo_rl.runtime.config_files import read_toml

    directory = output_directory or Path("runs", experiment.stem)
    run_benchmark(expand_experiment(read_toml(experiment)), directory, cluster.scheduler, cluster.workers)
    print(f"Results are in {directory}")


def search_parameters(
    sweep: Annotated[Positional[Path], tyro.conf.arg(metavar="SWEEP.toml")],
    *,
    output_directory: Path | None = None,
    cluster: Cluster,
) -> None:
    """Search for the best settings with Optuna, continuing an existing study.

    Args:
        sweep: TOML file of fixed settings and parameter ranges.
        output_directory: By default runs/ and the file's name.
    """
    from nengo_rl.benchmarks.sweep import run_sweep
    from nengo_rl.benchmarks.sweep_space import read_sweep
    from nengo_rl.runtime.config_files import read_toml

    directory = output_directory or Path("runs", sweep.stem)
    best = run_sweep(read_sweep(read_toml(sweep)), directory, cluster.scheduler, cluster.workers)
    print(
        f"Best score {best['score']:.4g}, with {best['parameters']}\nThe configuration is in {directory / 'best.toml'}"
    )


def report_results(directory: Positional[Path], *, output_directory: Path | None = None) -> None:
    """Write learning curves and a table for all the runs below a directory.

    Args:
        directory: Directory that contains run directories.
        output_directory: By default its subdirectory "report".
    """
    from nengo_rl.benchmarks.reports.report import write_report

    print(f"The report is {write_report(directory, output_directory)}")


def reproduce_experiment(
    name: Annotated[Positional[str], tyro.conf.arg(metavar="NAME")],
    *,
    quick: bool = False,
    output_directory: Path | None = None,
    cluster: Cluster,
) -> None:
    """Run one of the papers' experiments and write its figures.

    Args:
        name: representations, minigrid, pixels, stqn-table or stqn-ablations.
        quick: Use one seed and few steps.
        output_directory: By default runs/ and the name.
    """
    from nengo_rl.benchmarks.reproduce import run_reproduction

    print(f"The report is {run_reproduction(name, quick, output_directory, cluster.scheduler, cluster.workers)}")


COMMANDS: dict[str, Any] = {
    "train": train_agent,
    "evaluate": evaluate_agent,
    "gui": open_gui,
    "benchmark": run_experiment,
    "sweep": search_parameters,
    "report": report_results,
    "reproduce": reproduce_experiment,
}


def hide_flags(command: Any) -> Any:
    """Return a function with the description of `command`. Building all flags would slow --help."""

    def describe_command() -> None: ...

    describe_command.__doc__ = command.__doc__
    return describe_command


def is_user_error(error: Exception) -> bool:
    """Return whether `error` describes bad input, as opposed to a fault inside an environment."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    if isinstance(error, OSError):
        return "nengo_rl.envs.driver" not in modules
    is_nengo_error = type(error).__module__ == "nengo.exceptions"
    return (is_nengo_error or isinstance(error, ValueError | ArithmeticError | ImportError)) and modules[-1].startswith(
        "nengo_rl."
    )


def run_cli(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    sys.path.append(os.getcwd())  # For the module of a module:Name-v0 id.
    try:
        tyro.extras.subcommand_cli_from_dict(
            {name: command if name in arguments[:1] else hide_flags(command) for name, command in COMMANDS.items()},
            prog="nengo-rl",
            description="Spiking reinforcement learning with Nengo.",
            args=arguments,
            config=(tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff),
        )
    except KeyboardInterrupt:
        print("nengo-rl: interrupted", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        if not is_user_error(error):
            raise
        sys.exit(f"nengo-rl: error: {error}")
