import numpy as np
import pytest

import nengo_rl
from nengo_rl.benchmarks.reports.comparisons import compare_conditions
from nengo_rl.benchmarks.reports.measures import Measure
from nengo_rl.benchmarks.reports.phases import plot_phases
from nengo_rl.benchmarks.reports.results import load_results
from nengo_rl.benchmarks.reports.successor_skew import Fields, measure_fields, record_fields
from nengo_rl.benchmarks.reports.water_maze import create_water_maze_sections, find_criterion_trial
from nengo_rl.benchmarks.reproduce import select_runs

from helpers import write_run


@pytest.mark.parametrize(
    ("latencies", "expected"),
    [
        ([2] * 9, None),
        ([2] * 10, 10),
        ([2.01] * 30, None),
        ([50] * 3 + [1] * 9 + [11], 13),
        ([50] + [1] * 9 + [12], None),
    ],
)
def test_criterion_needs_ten_trials_within_twice_the_shortest(latencies, expected):
    assert find_criterion_trial(np.array(latencies), np.ones(len(latencies))) == expected


def write_maze_run(directory, label, seed, latencies):
    metrics = {"phase": [0] * 12 + [1] + [2] * 12, "latency": latencies}
    metrics |= {"shortest_latency": [1] * 25, "target_quadrant_fraction": [0.5] * 25}
    phases = ["acquisition", "probe", "reversal"]
    write_run(directory / f"{label}{seed}", [1] * 25, metrics=metrics, label=label, seed=seed, phases=phases)


def test_maze_tables_count_within_each_phase_and_keep_failed_seeds(tmp_path):
    write_maze_run(tmp_path, "a", 0, [99] + [1] * 24)
    write_maze_run(tmp_path, "a", 1, [1] * 13 + [3] * 12)
    sections = dict(create_water_maze_sections(load_results(tmp_path, Measure())))
    assert [(row["acquisition_trials"], row["reversal_trials"]) for row in sections["seeds"]] == [(11, 10), (10, None)]
    (row,) = sections["criterion"]
    assert (row["acquisition_median_trials"], row["reversal_median_trials"]) == (10.5, None)
    assert (row["reversal_seeds_at_criterion"], row["reversal_latency_ratio"]) == (1, 2)


def test_phase_figure_shows_each_seed_and_the_adjusted_p_value(tmp_path):
    for label, seed, latency in (("a", 0, 1), ("a", 1, 3), ("b", 0, 7), ("b", 1, 9)):
        write_maze_run(tmp_path, label, seed, [5] * 13 + [latency] * 12)
    groups = load_results(tmp_path, measure := Measure("latency"))
    _, rows = compare_conditions(groups, measure)
    *_, curve_axes, _, _, seed_axes = plot_phases("Env-v0", groups["Env-v0"], measure, rows).axes
    assert [line.get_ydata().tolist() for line in curve_axes.lines] == [[2] * 12, [8] * 12]
    assert [list(line.get_ydata()) for line in seed_axes.lines] == [[1, 3], [2], [7, 9], [8]]
    # With t = 6 / sqrt(2) and 2 degrees of freedom, p = 1 - t / sqrt(t^2 + 2).
    assert [text.get_text() for text in seed_axes.get_xticklabels()] == ["", "p = 0.051"]


def test_field_moments_are_signed_by_the_direction_of_travel():
    fields = Fields(0, np.array([0.0, 1.0]), np.array([1.0]), np.array([[5.0, 20.0]]))
    assert measure_fields(fields, 1) == {"shift": -0.2, "skewness": -1.5}
    assert measure_fields(fields, -1) == {"shift": 0.2, "skewness": 1.5}


def test_recorded_fields_shift_backward_only_with_the_successor_rule():
    shifts = {}
    for run in select_runs("successor-skew", is_quick=True)[2:]:
        with nengo_rl.Agent(config=run.config, seed=0) as agent:
            agent.train()
            shifts[agent.config.successor_rate] = measure_fields(record_fields(agent), -1)["shift"]
    assert shifts[0.0] == 0
    assert shifts[0.05] < -0.01


def test_quick_protocols_have_a_whole_trial_in_each_phase():
    for run in select_runs("water-maze", is_quick=True):
        assert [(phase.steps, phase.episodes) for phase in run.config.phases] == [(500, None)] * 4
