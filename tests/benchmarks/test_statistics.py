import itertools
import math
from pathlib import Path

import numpy as np
import pytest

from nengo_rl.benchmarks.reports.comparisons import compare_conditions
from nengo_rl.benchmarks.reports.measures import Measure
from nengo_rl.benchmarks.reports.results import Result, load_results

from helpers import call_cli, get_cli_error, read_table, write_run

MEASURE = Measure()


def create_result(seed, returns):
    means = MEASURE.compute_means({"return": list(map(str, returns))}, ())
    return Result(Path(), {"seed": seed, "status": "finished"}, {}, np.zeros((0, 4)), ["return"], means)


def compare_values(*conditions, control=None):
    """Each condition has, per seed, one return or an array of them."""
    labels = {
        str(index): [create_result(seed, np.atleast_1d(returns)) for seed, returns in enumerate(values)]
        for index, values in enumerate(conditions)
    }
    return compare_conditions({"Env-v0": labels}, MEASURE, control)[1]


def compute_two_seed_p_value(t):
    """The two-sided p-value of Student's t with 2 degrees of freedom."""
    return 1 - abs(t) / math.sqrt(t**2 + 2)


def test_two_seeds_match_the_closed_form():
    (row,) = compare_values([0, 2], [5, 7])
    t, critical_t = 5 / math.sqrt(2), 0.95 * math.sqrt(2 / (1 - 0.95**2))
    expected = {
        "difference": 5,
        "t": t,
        "degrees_of_freedom": 2,
        "p_value": compute_two_seed_p_value(t),
        "adjusted_p_value": compute_two_seed_p_value(t),
        "interval_low": 5 - critical_t * math.sqrt(2),
        "interval_high": 5 + critical_t * math.sqrt(2),
        "hedges_g": t / math.sqrt(math.pi),
    }
    assert {key: row[key] for key in expected} == pytest.approx(expected)


def test_adjustment_matches_the_closed_form():
    rows = compare_values([0, 2], [7, 9], [1, 3], control="0")
    assert [(row["label_a"], row["label_b"]) for row in rows] == [("0", "1"), ("0", "2")]
    smaller, larger = (compute_two_seed_p_value(difference / math.sqrt(2)) for difference in (7, 1))
    assert [row["adjusted_p_value"] for row in rows] == pytest.approx([2 * smaller, larger])
    assert (rows[0]["p_value"] < 0.05, rows[0]["is_significant"]) == (True, "no")


def test_null_hypothesis_is_rejected_at_the_stated_rate():
    """Episodes share their seed's offset, so a test with episodes as the unit would reject most often."""
    rng, experiment_count = np.random.default_rng(0), 600
    tables = [
        compare_values(*(rng.normal(0, scale, (8, 1)) + rng.normal(0, 0.3, (8, 4)) for scale in (1, 1, 1.5, 2)))
        for _ in range(experiment_count)
    ]
    rows = list(itertools.chain(*tables))
    assert 0.035 < np.mean([row["p_value"] <= 0.05 for row in rows]) < 0.065
    assert 0.935 < np.mean([row["interval_low"] < 0 < row["interval_high"] for row in rows]) < 0.965
    assert np.mean([any(row["p_value"] <= 0.05 for row in table) for table in tables]) > 0.15
    assert 0.02 < np.mean([any(row["is_significant"] == "yes" for row in table) for table in tables]) < 0.07


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("first", "second", "difference", "has_test", "note"),
    [
        ([1], [2, 4], 2, False, "needs 2 seeds"),
        ([500, 500], [10, 10], -490, False, "neither condition varies"),
        ([[0.1] * 3, [0.1] * 7], [[0.3] * 3, 0.3], 0.2, False, "neither condition varies"),
        ([500, 500], [10, 20], -485, True, "A does not vary"),
        ([1, 3, math.nan], [2, 4], 1, True, "A, seeds without a value: 1"),
        ([1, 3], [[2, math.inf], 4], 1, True, "B, episodes without a value: 1"),
        ([math.nan, math.nan], [2, 4], None, False, "needs 2 seeds"),
    ],
)
def test_insufficient_data_is_noted(first, second, difference, has_test, note):
    (row,) = compare_values(first, second)
    assert row["difference"] == pytest.approx(difference)
    assert {row[key] is not None for key in ("hedges_g", "interval_low", "adjusted_p_value")} == {has_test}
    assert note in row["note"]


@pytest.mark.parametrize(("episodes", "expected"), [("all", 5.5), ("first:2", 1.5), ("last:3", 9), ("4-6", 5)])
def test_episodes_are_selected(episodes, expected):
    means = Measure("length", episodes).compute_means({"length": [str(value) for value in range(1, 11)]}, ())
    assert means[""].value == expected


def test_repeated_seed_counts_once_and_a_failed_run_is_noted(tmp_path):
    for index, (label, seed, returns) in enumerate([("a", 0, [1]), ("a", 0, [3]), ("a", 1, [8]), ("b", 0, [])]):
        write_run(tmp_path / str(index), returns, label=label, seed=seed, status="finished" if returns else "failed")
    (row,) = compare_conditions(load_results(tmp_path, MEASURE), MEASURE)[1]
    assert (row["seeds_a"], row["mean_a"], row["seeds_b"]) == (2, 5, 0)
    assert "A, runs that repeat a seed: 1" in row["note"]
    assert "B, unfinished runs: 1" in row["note"]


def test_report_compares_a_logged_column_within_each_phase(tmp_path):
    for (label, offset), seed in itertools.product((("=sham", 0), ("<b>lesion", 10)), range(3)):
        metrics = {"phase": [0.0, 0.0, 1.0, 1.0, 2.0], "distance": [99, seed, "", seed + offset, seed - offset]}
        phases = ["training", "probe", "training"]
        write_run(tmp_path / f"{offset}-{seed}", [0] * 5, None, metrics, label=label, seed=seed, phases=phases)
    call_cli("report", tmp_path, "--measure", "distance", "--episodes", "last:1", "--control", "=sham")
    keys = ("phase", "label_a", "mean_a", "difference", "is_significant")
    assert [tuple(map(row.get, keys)) for row in read_table(tmp_path, "comparisons")] == [
        ("training", "'=sham", "1", "0", "no"),
        ("probe", "'=sham", "1", "10", "yes"),
        ("training (2)", "'=sham", "1", "-10", "yes"),
    ]
    page = (tmp_path / "report/report.html").read_text()
    assert "<td>=sham</td><td>&lt;b&gt;lesion</td>" in page
    assert "all 3 tests" in page


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--measure", "latency", "'length'"),
        ("--control", "sham", "['random']"),
        ("--episodes", "last:0", "'last:0'"),
        ("--episodes", "5-4", "'5-4'"),
    ],
)
def test_invalid_option_is_refused_before_any_file_is_written(tmp_path, option, value, message):
    write_run(tmp_path / "run", [1])
    assert message in get_cli_error("report", tmp_path, option, value)
    assert not (tmp_path / "report").exists()
