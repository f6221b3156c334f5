"""Training of many agents as one batch, which is faster than separate runs on a GPU."""

import time
from collections.abc import Hashable, Sequence

import nengo
import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.batch import BatchSimulator
from nengo_rl.envs.compiled import EPISODE_LENGTH, EPISODE_RETURN, HAS_ENDED
from nengo_rl.envs.factory import create_environment
from nengo_rl.runtime.checkpoint import Checkpoint, Snapshot
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.history import History
from nengo_rl.runtime.network import create_network, get_ensemble_seeds
from nengo_rl.stqn.measures import TOTAL_NAMES

MAX_BATCH_SIZE = 256
SEGMENT_STEPS = 8192
# Float settings that change the shape of the program rather than a value in it.
STRUCTURAL_SETTINGS = ("dt", "step_duration", "update_distance", "current_distance")


def get_batch_key(config: RunConfig) -> Hashable | None:
    """Return a key that is equal for runs that can share a batch, or None if `config` runs alone."""
    has_step_budget = not (config.stop_when_solved or config.max_episodes or config.phases)
    # A batch runs across episode boundaries, without the runner's resets.
    can_run_continuously = config.compile_environment and config.model_type.follows_transitions
    if not (config.device == "gpu" and can_run_continuously and has_step_budget):
        return None
    values = config.export_settings() | {"seed": 0, "preset": ""}
    return repr(
        {name: value for name, value in values.items() if not isinstance(value, float) or name in STRUCTURAL_SETTINGS}
    )


def group_configs(configs: Sequence[RunConfig]) -> list[list[int]]:
    """Return the indices of `configs`, grouped into batches and single runs."""
    groups: dict[Hashable, list[int]] = {}
    for index, config in enumerate(configs):
        groups.setdefault(get_batch_key(config) or index, []).append(index)
    return [
        group[start : start + MAX_BATCH_SIZE]
        for group in groups.values()
        for start in range(0, len(group), MAX_BATCH_SIZE)
    ]


class BatchMember:
    """A network without episode-wise resets, and the history that its probes yield."""

    def __init__(self, config: RunConfig) -> None:
        self.history, self.step_count = History(), 0
        self.network = network = create_network(
            create_environment(config.env_id or "", config.env_kwargs, config.wrapper_pairs), config
        )
        self._previous_totals = np.zeros(len(TOTAL_NAMES))
        with network:
            self._episodes = nengo.Probe(network.environment.episode)
            self._totals = nengo.Probe(network.stqn.measures) if hasattr(network, "stqn") else None

    def record_segment(self, data: nengo.simulator.SimulationData, seconds: float) -> None:
        episodes: NDArray = data[self._episodes]
        steps = self.step_count + np.cumsum(episodes[:, EPISODE_LENGTH] > 0)
        for row in np.flatnonzero(episodes[:, HAS_ENDED]):
            metrics = {}
            if self._totals is not None:
                metrics = dict(zip(TOTAL_NAMES, data[self._totals][row] - self._previous_totals, strict=True))
                self._previous_totals = data[self._totals][row]
            self.history.append(
                steps[row], episodes[row, EPISODE_RETURN], int(episodes[row, EPISODE_LENGTH]), seconds, metrics
            )
        self.step_count = int(steps[-1])


def train_batch(configs: Sequence[RunConfig]) -> list[Checkpoint | None]:
    """Run `max_steps` time steps, and return each member's checkpoint, or None if it failed.

    Resets take time steps too, so a checkpoint can be short of `max_steps` environment steps.
    Each member is charged an equal share of the elapsed time.
    """
    start_time, first = time.perf_counter(), configs[0]
    members = [BatchMember(config) for config in configs]
    checkpoints: list[Checkpoint | None] = []
    with BatchSimulator(
        (member.network for member in members), first.step_duration, device=first.device, dtype="float32"
    ) as batch:
        seconds = 0.0
        while batch.n_steps < first.max_steps:
            batch.run_steps(min(SEGMENT_STEPS, first.max_steps - batch.n_steps))
            seconds = (time.perf_counter() - start_time) / len(members)
            for index, (member, simulator) in enumerate(zip(members, batch.simulators, strict=True)):
                if index not in batch.errors:
                    member.record_segment(simulator.data, seconds)
                simulator.clear_probes()
        for index, (member, simulator) in enumerate(zip(members, batch.simulators, strict=True)):
            signals = member.network.get_state_signals(simulator.model)
            snapshot = Snapshot(
                {name: simulator.read_signal(signal) for name, signal in signals.items()},
                member.step_count,
                {"origin": np.zeros(0)},
            )
            is_valid = index not in batch.errors and all(np.isfinite(value).all() for value in snapshot.state.values())
            timing = {"cpu_seconds": seconds, "loop_seconds": seconds, "loop_steps": float(member.step_count)}
            spaces = member.network.environment.driver.describe_spaces()
            checkpoint = Checkpoint(
                member.network.run_config.export_settings(),
                spaces,
                snapshot,
                snapshot,
                member.history.columns,
                timing,
                get_ensemble_seeds(member.network.controller),
            )
            checkpoints.append(checkpoint if is_valid else None)
    return checkpoints
