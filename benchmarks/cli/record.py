"""`nengo-rl record`."""

from pathlib import Path

from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Evaluation


def record_agent(
    directory: Positional[Path],
    *,
    output: Path,
    targets: tuple[str, ...] = (),
    learn: bool = False,
    weight_interval: int | None = None,
    every_time_step: bool = False,
    options: Evaluation,
) -> None:
    """Record a trained agent's spikes, signals or weights, with its observations, actions and rewards.

    Args:
        directory: Run directory or checkpoint file, which is not modified.
        output: A new .npz or .nwb file.
        targets: Attribute paths, such as encoder.neurons, encoder.neurons.spike_times or actor_critic.td_error.
        learn: Record the next episodes of training, not those of evaluation.
        weight_interval: Environment steps between samples of the weights; by default one sample per episode.
        every_time_step: Sample Nodes and voltages in each time step, not once per environment step.
    """
    with options.load_agent(directory) as agent:
        recording = agent.record(
            targets,
            options.episodes,
            is_learning=learn,
            deterministic=options.deterministic,
            seed=options.seed,
            output=output,
            weight_interval=weight_interval,
            every_time_step=every_time_step,
        )
    print(
        f"{len(recording.episodes):,} episodes, {recording.episodes['length'].sum():,} steps, "
        f"mean return {recording.returns.mean():.4g}. The recording is in {output}"
    )
