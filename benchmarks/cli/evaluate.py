"""`nengo-rl evaluate`."""

import json
from contextlib import ExitStack
from pathlib import Path

from tyro.conf import Positional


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
    from nengo_rl.benchmarks.video import create_recorded_environment
    from nengo_rl.runtime.agent import Agent
    from nengo_rl.runtime.summary import summarize_evaluation

    with ExitStack() as stack:
        agent = stack.enter_context(Agent.load(directory, backend=backend))
        env = create_recorded_environment(agent, video, stack) if video else None
        history = agent.run_evaluation(episodes, deterministic=deterministic, seed=seed, env=env)
    print(json.dumps(summarize_evaluation(history)))
