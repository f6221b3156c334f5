"""`nengo-rl evaluate`."""

import json
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from tyro.conf import Positional


def load_agent(directory: Path, backend: str, env_id: str | None, model: str | None, imports: tuple[str, ...]) -> Any:
    from nengo_rl.runtime.agent import Agent

    for module_name in imports:
        try:
            import_module(module_name)
        except ImportError as error:
            raise ValueError(f"Cannot import --imports {module_name}: {error}") from error
    return Agent.load(directory, env_id, backend=backend, **{"model": model} if model else {})


def evaluate_agent(
    directory: Positional[Path],
    *,
    episodes: int = 20,
    video: Path | None = None,
    deterministic: bool = False,
    seed: int | None = None,
    backend: str = "jax",
    env_id: str | None = None,
    model: str | None = None,
    imports: tuple[str, ...] = (),
) -> None:
    """Run a trained agent without learning, and print its returns as JSON.

    Args:
        directory: Run directory or checkpoint file.
        episodes: Number of episodes.
        video: MP4 file for the first episode.
        deterministic: Take the most probable action instead of sampling.
        seed: Seed of the episodes; by default that of the run.
        backend: Simulator: jax, nengo or nengo-dl.
        env_id: Replaces the stored environment id.
        model: module:Class of the run's controller, if it has moved.
        imports: Modules to import first. Those inside the run's directory are not imported otherwise.
    """
    from nengo_rl.benchmarks.video import create_recorded_environment
    from nengo_rl.runtime.summary import summarize_evaluation

    with ExitStack() as stack:
        agent = stack.enter_context(load_agent(directory, backend, env_id, model, imports))
        env = create_recorded_environment(agent, video, stack) if video else None
        history = agent.run_evaluation(episodes, deterministic=deterministic, seed=seed, env=env)
    print(json.dumps(summarize_evaluation(agent.config, history)))
