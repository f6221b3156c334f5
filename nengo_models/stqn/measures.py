"""The error and accuracy measures of STQN, accumulated inside the simulation."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess

TOTAL_NAMES = ("hits", "misses", "rallies", "hit_error_sum", "miss_error_sum", "accuracy_sum")


def accumulate_measures(
    x: Array,
    centers: Array,
    action_points: Array,
    target_counts: Array,
    spike_counts: Array,
    frame_count: Array,
    last_trial: Array,
    totals: Array,
) -> Arrays:
    """Accumulate, per trial, E = mean |target - arrival| (pixels) and R_C = mean(spike == F).

    E covers the approach: the frames since the ball last turned toward the agent.

    x is [is_trial_start, is_arrival, ball y, reward, target, x velocity, *spiked]. The reward of the
    frame after an arrival tells a hit from a miss. `last_trial` is [has_ended, E, R_C].
    """
    is_trial_start, is_arrival, arrival_y, reward, target, velocity_x = x[:6]
    has_ended, error, accuracy = last_trial
    is_miss = has_ended * (reward < 0)
    is_hit = has_ended - is_miss
    totals += jnp.stack([is_hit, is_miss, jnp.abs(reward), is_hit * error, is_miss * error, has_ended * accuracy])
    retention = (1 - is_trial_start) * (1 - has_ended)
    target_counts = (velocity_x > 0) * (retention * target_counts + (action_points == target))
    spike_counts = retention * spike_counts + x[6:]
    frame_count = retention * frame_count + 1
    correct_counts = jnp.where(arrival_y >= centers, spike_counts, frame_count - spike_counts)
    error = target_counts @ jnp.abs(action_points - arrival_y) / jnp.maximum(target_counts.sum(), 1)
    return {
        "output": totals,
        "totals": totals,
        "target_counts": target_counts,
        "spike_counts": spike_counts,
        "frame_count": frame_count,
        "last_trial": jnp.stack([is_arrival, error, correct_counts.mean() / frame_count]),
    }


def create_measures(centers: NDArray, action_points: NDArray, step_duration: float) -> KernelProcess:
    return KernelProcess(
        accumulate_measures,
        6 + len(centers),
        len(TOTAL_NAMES),
        constants={"centers": centers, "action_points": action_points},
        state={
            "target_counts": np.zeros(len(action_points)),
            "spike_counts": np.zeros(len(centers)),
            "frame_count": 0.0,
            "last_trial": np.zeros(3),
            "totals": np.zeros(len(TOTAL_NAMES)),
        },
        step_duration=step_duration,
    )


def summarize_measures(columns: Mapping[str, NDArray]) -> dict[str, float | None]:
    """Return the pooled measures that `columns` supports; None where a measure has no trial."""
    if "rallies" not in columns:
        return {}
    totals = {name: float(np.sum(columns.get(name, np.nan))) for name in (*TOTAL_NAMES, "length")}
    trial_count = totals["hits"] + totals["misses"]
    ratios = {
        "hit_rate": (totals["hits"], trial_count),
        "rally_length": (totals["length"], totals["rallies"]),
        "hit_error": (totals["hit_error_sum"], totals["hits"]),
        "miss_error": (totals["miss_error_sum"], totals["misses"]),
        "error": (totals["hit_error_sum"] + totals["miss_error_sum"], trial_count),
        "accuracy": (totals["accuracy_sum"], trial_count),
    }
    return {name: total / count if count else None for name, (total, count) in ratios.items() if not np.isnan(total)}
