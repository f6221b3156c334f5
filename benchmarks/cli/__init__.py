"""The `nengo-rl` command. So that --help is fast, each command imports its implementation only when it runs."""

import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

import tyro

from nengo_rl.benchmarks.cli.benchmark import run_experiment
from nengo_rl.benchmarks.cli.evaluate import evaluate_agent
from nengo_rl.benchmarks.cli.gui import open_gui
from nengo_rl.benchmarks.cli.options import add_setting_flags
from nengo_rl.benchmarks.cli.record import record_agent
from nengo_rl.benchmarks.cli.report import report_results
from nengo_rl.benchmarks.cli.reproduce import reproduce_experiment
from nengo_rl.benchmarks.cli.sweep import search_parameters
from nengo_rl.benchmarks.cli.train import train_agent

COMMANDS: dict[str, Any] = {
    "train": train_agent,
    "evaluate": evaluate_agent,
    "record": record_agent,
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


def add_current_directory(arguments: list[str]) -> None:
    """Let module:Name find a module in the current directory, unless that is in a loaded run and none is named."""
    directory = Path.cwd()
    runs = [path for path in (directory, *directory.parents) if (path / "checkpoint.npz").exists()]
    run_paths = {*runs, *(run / "checkpoint.npz" for run in runs if (run / "config.toml").exists())}
    is_loaded = any(Path(os.path.realpath(argument.rpartition("=")[2] or "-")) in run_paths for argument in arguments)
    is_named = any(":" in argument or argument.startswith(("--imports", "--config")) for argument in arguments)
    if is_named or not is_loaded:
        sys.path.append(str(directory))


def run_cli(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    add_current_directory(arguments)
    try:
        tyro.extras.subcommand_cli_from_dict(
            {
                name: add_setting_flags(command, arguments) if name in arguments[:1] else hide_flags(command)
                for name, command in COMMANDS.items()
            },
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
