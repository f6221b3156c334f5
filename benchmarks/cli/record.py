"""`nengo-rl record`."""

from pathlib import Path

from tyro.conf import Positional

from nengo_rl.benchmarks.cli.evaluate import load_agent


def record_agent(
    directory: Positional[Path],
    *,
    output: Path,
    targets: tuple[str, ...] = (),
    episodes: int = 20,
    learn: bool = False,
    weight_interval: int | None = None,
    every_time_step: bool = False,
    deterministic: bool = False,
    seed: int | None = None,
    backend: str = "jax",
    env_id: str | None = None,
    model: str | None = None,
    imports: tuple[str, ...] = (),
) -> None:
    """Record a trained agent's spikes, signals or weights, with its observations, actions and rewards.

    Args:
        directory: Run directory or checkpoint file, which is not modified.
        output: A new .npz or .nwb file.
        targets: Attribute paths, such as encoder.neurons, encoder.neurons.spike_times or actor_critic.td_error.
        episodes: Number of episodes.
        learn: Record the next episodes of training, not those of evaluation.
        weight_interval: Environment steps between samples of the weights; by default one sample per episode.
        every_time_step: Sample Nodes and voltages in each time step, not once per environment step.
        deterministic: Take the most probable action instead of sampling.
        seed: Seed of the episodes; by default that of the run.
        backend: Simulator: jax, nengo or nengo-dl.
        env_id: Replaces the stored environment id.
        model: module:Class of the run's controller, if it has moved.
        imports: Modules to import first.
    """
    with load_agent(directory, backend, env_id, model, imports) as agent:
        recording = agent.record(
            targets,
            episodes,
            is_learning=learn,
            deterministic=deterministic,
            seed=seed,
            output=output,
            weight_interval=weight_interval,
            every_time_step=every_time_step,
        )
    print(
        f"{len(recording.episodes):,} episodes, {recording.episodes['length'].sum():,} steps, "
        f"mean return {recording.returns.mean():.4g}. The recording is in {output}"
    )
