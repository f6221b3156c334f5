import numpy as np
import pytest

from nengo_rl.benchmarks.reports.curves import compute_interval
from nengo_rl.benchmarks.reports.results import compute_curve
from nengo_rl.benchmarks.reports.stqn import fit_exponential, fit_square_root
from nengo_rl.runtime.episode_log import read_columns

from helpers import call_cli, get_cli_error, read_table, write_run


def test_table_counts_unsolved_and_failed_runs(tmp_path):
    for index, (mean_return, step) in enumerate([(1, 100), (2, 300), (6, 200), (100, None)]):
        write_run(tmp_path / str(index), [1, 2], mean_return=mean_return, solved=step is not None, solved_at_step=step)
    write_run(tmp_path / "failed", [], status="failed")
    call_cli("report", tmp_path)
    (row,) = read_table(tmp_path)
    columns = ("runs", "unfinished", "solved", "median_steps_to_solve", "median_return", "interquartile_mean_return")
    assert [float(row[column]) for column in columns] == [5, 1, 3, 300, 4, 4]
    assert row["without_episodes"] == "1"


def test_names_stay_text_and_the_page_is_self_contained(tmp_path):
    write_run(tmp_path / "run", [1, 2], env_id="../<script>$\\x$", label="=1+1<b>")
    call_cli("report", tmp_path)
    page = (tmp_path / "report/report.html").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert page.count('src="') == page.count('src="data:image/png') == 1
    assert read_table(tmp_path)[0]["label"] == "'=1+1<b>"
    assert sorted(path.suffix for path in (tmp_path / "report").iterdir()) == [".csv", ".html", ".png", ".svg"]


def test_runs_of_one_label_are_split_by_the_settings_that_differ(tmp_path):
    variants = [{"limit": 5}, {"limit": np.inf}, {"limit": np.nan}, {"limit": True}, {"limit": 1}, {"limit": "<b>"}, {}]
    for index, env_kwargs in enumerate(variants):
        for seed in (0, 1):
            settings = {"model": "missing_module:Model", "seed": seed, "tensorboard": bool(seed), "discount": np.nan}
            write_run(tmp_path / f"{index}-{seed}", [], settings | {"env_kwargs": env_kwargs}, label="own")
    call_cli("report", tmp_path)
    values = ("5", "Infinity", "NaN", "true", "1", '"<b>"', "unset")
    assert [(row["label"], row["runs"]) for row in read_table(tmp_path)] == [
        (f"own (env_kwargs.limit={value})", "2") for value in values
    ]
    assert "<b>" not in (tmp_path / "report/report.html").read_text()


def test_omitted_default_value_does_not_split_a_label(tmp_path):
    for seed, settings in enumerate([{}, {"max_steps": 150_000}]):
        write_run(tmp_path / str(seed), [], settings | {"model": "random", "seed": seed})
    call_cli("report", tmp_path)
    assert [(row["label"], row["runs"]) for row in read_table(tmp_path)] == [("random", "2")]


@pytest.mark.parametrize("setting", ["model", "encoder"])
def test_report_does_not_import_a_users_module(tmp_path, monkeypatch, setting):
    (tmp_path / "own_module.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    write_run(tmp_path / "run", [], {"model": "actor-critic", setting: "own_module:Own"})
    call_cli("report", tmp_path)
    assert len(read_table(tmp_path)) == 1


def test_killed_run_without_a_summary_counts_as_unfinished(tmp_path):
    for seed in (0, 1):
        write_run(tmp_path / str(seed), [1, 2], {"env_id": "Env-v0", "model": "random", "seed": seed})
    (tmp_path / "1/summary.json").unlink()
    with (tmp_path / "1/episodes.csv").open("a") as file:
        file.write("3,3")
    call_cli("report", tmp_path)
    assert [(row["runs"], row["unfinished"]) for row in read_table(tmp_path)] == [("2", "1")]


def test_curve_is_the_running_mean_of_100_episodes(tmp_path):
    write_run(tmp_path / "run", range(1, 301))
    curve = compute_curve(read_columns(tmp_path / "run/episodes.csv"))
    np.testing.assert_allclose(curve[[0, 49, 299]], [[1, 10, 0.1, 1], [50, 500, 5, 25.5], [300, 3000, 30, 250.5]])


def test_interval_matches_the_normal_approximation():
    samples = np.random.default_rng(0).normal(size=(400, 3))
    low, high = compute_interval(samples)
    np.testing.assert_allclose(high - low, 2 * 1.96 * samples.std(axis=0) / 20, rtol=0.15)


def test_fits_recover_their_parameters():
    distances = np.linspace(10, 30, 5)
    assert fit_square_root(distances, 3 * np.sqrt(30 - distances) + 2)[0] == pytest.approx({"A": 3, "C": 2})
    assert fit_exponential(distances, -0.9 * np.exp(-0.2 * distances))[0] == pytest.approx(
        {"A": -0.9, "tau_C": -0.2}, rel=1e-3
    )


def test_directory_without_runs_is_an_error(tmp_path):
    assert "no run directory" in get_cli_error("report", tmp_path)
