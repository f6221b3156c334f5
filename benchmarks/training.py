"""One training run, from its configuration to a complete run directory."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Any

from nengo_rl.backends.extras import import_extra, require_extra
from nengo_rl.backends.interrupts import defer_signals
from nengo_rl.benchmarks.stored_settings import (
    adopt_stored_components,
    find_differences,
    flatten_config,
    format_settings,
)
from nengo_rl.envs.factory import create_environment
from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.checkpoint import read_checkpoint
from nengo_rl.runtime.compatibility import create_stored_config
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.config_files import format_config
from nengo_rl.runtime.controller import Controller
from nengo_rl.runtime.files import open_atomic, write_atomic
from nengo_rl.runtime.history import Episode
from nengo_rl.runtime.network import create_network
from nengo_rl.runtime.run_directory import RunDirectory
from nengo_rl.runtime.summary import create_summary, summarize_evaluation
from nengo_rl.runtime.training import get_reward_threshold

# The settings that do not affect what was learned so far.
RESUMABLE_SETTINGS = frozenset(
    {
        "max_steps",
        "max_episodes",
        "stop_when_solved",
        "reward_threshold",
        "checkpoint_interval",
        "tensorboard",
        "backend",
        "device",
    }
)


def check_config(config: RunConfig) -> None:
    """Raise the error that constructing the agent would; for a controller, without building its simulator."""
    if (
        config.observation != "state"
        or config.phases
        or config.logged_info
        or not issubclass(config.model_type, Controller)
    ):
        Agent(config=config).close()
        return
    with create_environment(config.env_id or "", config.env_kwargs, config.wrapper_pairs) as env:
        get_reward_threshold(config, env)
        create_network(env, config)
    if config.backend == "nengo-dl":
        require_extra("nengo_dl", "dl")


def load_resumed_agent(config: RunConfig, directory: RunDirectory) -> Agent:
    if not directory.checkpoint.exists():
        if directory.has_episodes() or directory.read_summary().get("steps"):
            raise ValueError(
                f"Cannot resume {directory.path}: it has results, but {directory.checkpoint.name} is missing; "
                "restore that file, or train in another --output-directory"
            )
        return Agent(config=config)  # The run ended before its first checkpoint.
    checkpoint = read_checkpoint(directory.checkpoint)
    config = adopt_stored_components(config, checkpoint.config)
    stored, given = flatten_config(create_stored_config(checkpoint.config, directory.path, {})), flatten_config(config)
    if names := [name for name in find_differences([stored, given]) if name not in RESUMABLE_SETTINGS]:
        raise ValueError(
            f"Cannot resume {directory.path} with {format_settings(given, names)}: "
            f"it was trained with {format_settings(stored, names)}"
        )
    for name, count in (("max_steps", checkpoint.latest.step_count), ("max_episodes", len(checkpoint.history["step"]))):
        if not config.phases and (limit := getattr(config, name)) is not None and limit < count:
            raise ValueError(
                f"Cannot resume {directory.path} with {name}={limit}: that is the run's total, which is already {count}"
            )
    return Agent.load(directory.checkpoint, **{name: getattr(config, name) for name in RESUMABLE_SETTINGS})


def create_tensorboard_callback(agent: Agent, directory: RunDirectory, stack: ExitStack) -> Callable[[Episode], None]:
    writer_type = import_extra("tensorboardX", "tensorboard").SummaryWriter
    # purge_step hides the episodes that a killed run logged after its last checkpoint.
    purge_step = agent.history[-1].step + 1 if agent.history else None
    writer = stack.enter_context(closing(writer_type(str(directory.tensorboard), purge_step=purge_step)))

    def log_episode(episode: Episode) -> None:
        for name, value in {"return": episode.episode_return, "length": episode.length, **episode.metrics}.items():
            writer.add_scalar(f"episode/{name}", value, episode.step)

    return log_episode


def write_learning_curve(agent: Agent, directory: RunDirectory) -> None:
    from nengo_rl.figures.curves import plot_learning_curve

    figure: Any = plot_learning_curve(agent.history, agent.reward_threshold, title=agent.config.env_id).figure
    with open_atomic(directory.learning_curve) as file:
        figure.savefig(file, format="png", dpi=120)


def update_summary(agent: Agent, directory: RunDirectory, status: str, **entries: Any) -> dict[str, Any]:
    """Write and return the summary. It keeps its label, and its evaluation unless training went on."""
    previous = directory.read_summary()
    kept_keys = ("label", "evaluation") if previous.get("steps") == agent.step_count else ("label",)
    summary = create_summary(agent, status) | {key: previous[key] for key in kept_keys if key in previous} | entries
    if agent.config.phases:
        summary["phases"] = [phase.name for phase in agent.config.phases]
    directory.write_summary(summary)
    return summary


def train_in_directory(
    agent: Agent,
    directory: RunDirectory,
    stack: ExitStack,
    on_progress: Callable[[Agent], Any],
    evaluation_episodes: int,
    recording: AbstractContextManager[Any],
) -> dict[str, Any]:
    has_signal = stack.enter_context(defer_signals(signal.SIGINT, signal.SIGTERM))
    callback = create_tensorboard_callback(agent, directory, stack) if agent.config.tensorboard else None
    agent.save(directory.checkpoint)
    update_summary(agent, directory, "running")  # Before any file that a finished run's summary describes.
    write_atomic(directory.config, format_config(agent.config))
    directory.remove_failure_files()
    directory.replace_episodes(agent.history)
    checkpoint_time = time.monotonic()

    def report_progress() -> bool:
        nonlocal checkpoint_time
        directory.append_episodes(agent.history)
        if time.monotonic() - checkpoint_time >= agent.config.checkpoint_interval:
            agent.save(directory.checkpoint)
            update_summary(agent, directory, "running")
            checkpoint_time = time.monotonic()
        return bool(on_progress(agent) or has_signal())

    status, evaluation = "failed", {}
    try:
        if not (agent.config.stop_when_solved and agent.solved_at_step is not None):
            with recording:
                agent.train(callback=callback, on_progress=report_progress)
        if evaluation_episodes and not has_signal():
            evaluation = {"evaluation": summarize_evaluation(agent.config, agent.run_evaluation(evaluation_episodes))}
        status = "interrupted" if has_signal() else "finished"
    finally:
        agent.save(directory.checkpoint)
        directory.append_episodes(agent.history)
        summary = update_summary(agent, directory, status, **evaluation)
    on_progress(agent)
    if not has_signal():  # Plotting would delay the exit.
        write_learning_curve(agent, directory)
    return summary


def run_training(
    config: RunConfig,
    directory: RunDirectory,
    *,
    resume: bool = False,
    evaluation_episodes: int = 0,
    recorded_targets: Sequence[str] = (),
    on_progress: Callable[[Agent], Any] = lambda agent: None,
) -> dict[str, Any]:
    """Train an agent, write its run directory and return the summary.

    On SIGINT or SIGTERM, and on an error, the files are written before it propagates.

    Args:
        resume: Continue the run in `directory`; otherwise it must hold no run.
        evaluation_episodes: Episodes without learning after training, for the summary.
        recorded_targets: Targets of `Agent.record`, which are written to a new file in `directory`.
        on_progress: Called about five times per second. A true result stops training.
    """
    with ExitStack() as stack:
        if resume:
            stack.enter_context(directory.lock())
            agent = stack.enter_context(load_resumed_agent(config, directory))
        else:
            agent = stack.enter_context(Agent(config=config))  # Invalid input creates no directory.
        recording: AbstractContextManager[Any] = nullcontext()
        if recorded_targets:
            recording = agent.record_training(recorded_targets, output=directory.find_recording_path())
        if not resume:
            stack.enter_context(directory.lock())
            if existing := directory.find_existing_files():
                raise ValueError(f"{existing[0]} already exists; pass --resume or another --output-directory")
        return train_in_directory(agent, directory, stack, on_progress, evaluation_episodes, recording)
