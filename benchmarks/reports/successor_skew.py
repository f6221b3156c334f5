"""Place fields on the linear track, from spikes that are recorded after training."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nengo_rl.benchmarks.reports.comparisons import Sample, adjust_p_values, compare_samples
from nengo_rl.benchmarks.reports.curves import draw_mean
from nengo_rl.benchmarks.reports.phases import draw_seeds
from nengo_rl.benchmarks.reports.report import Section
from nengo_rl.benchmarks.reports.results import Groups, Result
from nengo_rl.figures.recordings import compute_rate_map
from nengo_rl.runtime.agent import Agent

TARGET, RECORDED_LAPS = "encoder.neurons", 20
DIRECTIONS = {1: "rightward", -1: "leftward"}
RULE_STATES = ("off", "on")


class Fields(NamedTuple):
    """The rate maps of one run, (cells, positions) in Hz, for the cells in the middle half of the track."""

    seed: int
    positions: NDArray
    centers: NDArray
    rates: NDArray


def record_fields(agent: Agent) -> Fields:
    """Record laps without learning. Each position that the animal can reach is one bin."""
    track: Any = agent.env.unwrapped
    recording, centers = agent.record(TARGET, RECORDED_LAPS), agent.network.encoder.centers[:, 0]
    cells = np.flatnonzero(np.abs(centers / track.length - 0.5) < 0.25).tolist()
    bin_count = round(track.length / track.step_length) + 1
    bounds = [(-track.step_length / 2, track.length + track.step_length / 2)]
    maps = [compute_rate_map(recording, TARGET, cell, bin_count=bin_count, bounds=bounds) for cell in cells]
    return Fields(agent.config.seed, maps[0].centers[0], centers[cells], np.nan_to_num([x.rates for x in maps]))


def measure_fields(fields: Fields, direction: int) -> dict[str, float]:
    """Return the mean over cells of two moments of the rate map. Both are negative against the direction of travel.

    The shift is from the cell's center to the field's center of mass, in meters.
    """
    weights = fields.rates / fields.rates.sum(axis=1, keepdims=True)
    means = weights @ fields.positions
    variances, third_moments = ((weights * (fields.positions - means[:, None]) ** n).sum(axis=1) for n in (2, 3))
    values = {"shift": means - fields.centers, "skewness": third_moments / variances**1.5}
    # Rounding removes the floating-point error of a symmetric field, and adding 0 the sign of -0.
    return {name: round(direction * float(value.mean()), 9) + 0 for name, value in values.items()}


def collect_fields(labels: Mapping[str, Sequence[Result]]) -> dict[tuple[int, str], list[Fields]]:
    """Return the runs' fields by the direction of travel and the state of the successor rule."""
    conditions = defaultdict(list)
    for results in labels.values():
        for result in results:
            with Agent.load(result.path) as agent:
                condition = agent.config.env_kwargs["direction"], RULE_STATES[agent.config.successor_rate > 0]
                conditions[condition].append(record_fields(agent))
    return conditions


def plot_fields(conditions: Mapping[tuple[int, str], Sequence[Fields]]) -> Figure:
    figure = Figure(figsize=(10, 6.4), layout="constrained")
    panels = figure.subplots(2, 2, width_ratios=(3, 1), sharey="col")
    for (direction, name), (field_axes, shift_axes) in zip(DIRECTIONS.items(), panels, strict=True):
        for index, state in enumerate(RULE_STATES):
            runs = conditions[direction, state]
            cell = len(runs[0].centers) // 2
            rates = np.array([fields.rates[cell] for fields in runs])
            draw_mean(field_axes, runs[0].positions, rates, index, f"successor rule {state}")
            draw_seeds(shift_axes, np.array([measure_fields(fields, direction)["shift"] for fields in runs]), index)
        field_axes.axvline(runs[0].centers[cell], color="gray", linestyle=":")
        field_axes.set(title=f"One cell, running {name}", xlabel="Position (m)", ylabel="Rate (Hz)")
        field_axes.legend(fontsize=8)
        shift_axes.set(xticks=(0, 1), xticklabels=RULE_STATES, xlim=(-0.6, 1.6), ylabel="Shift along the run (m)")
    return figure


def create_skew_sections(groups: Groups) -> Iterator[Section]:
    (labels,) = groups.values()
    conditions = collect_fields(labels)
    rows: list[dict[str, Any]] = [
        {"direction": name, "rule": state, "seed": fields.seed} | measure_fields(fields, direction)
        for direction, name in DIRECTIONS.items()
        for state in RULE_STATES
        for fields in conditions[direction, state]
    ]

    def get_sample(direction: str, state: str, measure: str) -> Sample:
        values = [row[measure] for row in rows if (row["direction"], row["rule"]) == (direction, state)]
        return Sample(np.array(values), [])

    tests = [
        {"direction": name, "measure": measure, "rule_a": "off", "rule_b": "on"}
        | compare_samples(get_sample(name, "off", measure), get_sample(name, "on", measure))
        for name in DIRECTIONS.values()
        for measure in ("shift", "skewness")
    ]
    adjust_p_values(tests)
    yield "fields", plot_fields(conditions)
    yield "field-tests", tests
    yield "seeds", rows
