"""`nengo-rl evaluate`."""

import json
from contextlib import ExitStack
from pathlib import Path

from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Evaluation


def evaluate_agent(directory: Positional[Path], *, video: Path | None = None, options: Evaluation) -> None:
    """Run a trained agent without learning, and print its returns as JSON.

    Args:
        directory: Run directory or checkpoint file.
        video: MP4 file for the first episode.
    """
    from nengo_rl.benchmarks.video import create_recorded_environment
    from nengo_rl.runtime.summary import summarize_evaluation

    with ExitStack() as stack:
        agent = stack.enter_context(options.load_agent(directory))
        env = create_recorded_environment(agent, video, stack) if video else None
        history = agent.run_evaluation(
            options.episodes, deterministic=options.deterministic, seed=options.seed, env=env
        )
    print(json.dumps(summarize_evaluation(agent.config, history)))
