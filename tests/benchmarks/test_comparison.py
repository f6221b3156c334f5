import statistics

from hypothesis import given
from hypothesis import strategies as st

from nengo_rl.benchmarks.comparison import __main__ as comparison
from nengo_rl.benchmarks.comparison.medians import compute_median
from nengo_rl.benchmarks.comparison.trials import run_agent_trial


@given(st.lists(st.integers(1, 100), min_size=5, max_size=5), st.integers(1, 100), st.integers(0, 5))
def test_censoring_never_overstates_a_median(values, cutoff, run_count):
    trials = [{"steps": min(value, cutoff), "outcome": "solved" if value <= cutoff else "censored"} for value in values]
    median, expected = compute_median(trials[:run_count], "steps", 5, 100), statistics.median(values)
    assert median.value == expected if median.is_exact else median.value <= expected
    assert median.is_exact or run_count < 5 or expected > cutoff


def test_peer_stops_once_it_cannot_be_best_and_stored_trials_are_reused(tmp_path, monkeypatch):
    seeds = []

    def run_peer_trial(seed, best_steps, best_seconds, **arguments):
        seeds.append(seed)
        if seed == 1001:
            return {"outcome": "solved", "steps": 10, "cpu_seconds": 1}
        return {"outcome": "censored", "steps": best_steps + 1, "cpu_seconds": best_seconds + 1}

    monkeypatch.setattr(comparison, "run_peer_trial", run_peer_trial)
    for _ in range(2):
        assert comparison.measure_peer("CartPole-v1", "sbx-dqn", (500, 9), tmp_path) == [(501, False), (10, False)]
    assert seeds == [1000, 1001, 1002, 1003]


def test_default_keeps_cartpole_solved_for_five_times_as_many_steps():
    trial = run_agent_trial("CartPole-v1", 0, None)
    assert trial["outcome"] == "solved"
    assert 20 * 475 <= trial["steps"] < 20_000
    assert trial["final_return"] >= 475
