import math
import sys

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import nengo_rl

from helpers import run_process

NAMES = ["WaterMaze", "LinearTrack", "TMaze", "Conditioning"]
WEST = 4


def create_task(name, **arguments):
    return gym.make(f"nengo_rl/{name}-v0", disable_env_checker=True, **arguments)


def run_trial(env, select_action, seed=0):
    """Return the observations, rewards and infos; index 0 is the reset, with a reward of 0."""
    observation, info = env.reset(seed=seed)
    rows, is_last = [(observation, 0.0, info)], False
    while not is_last:
        observation, reward, is_terminal, is_truncated, info = env.step(select_action(observation))
        rows.append((observation, reward, info))
        is_last = is_terminal or is_truncated
    observations, rewards, infos = zip(*rows, strict=True)
    return np.array(observations), np.array(rewards), infos


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_task_follows_the_gymnasium_interface(name):
    env = create_task(name, render_mode="rgb_array").unwrapped
    check_env(env)
    assert env.observation_space.is_bounded()
    assert len(env.metadata["observation_labels"]) == env.observation_space.shape[0]
    with pytest.raises(ValueError, match="action must be an integer from 0"):
        env.step(-1)


@pytest.mark.parametrize("name", NAMES)
def test_frames_follow_the_trial(name):
    env, frames = create_task(name, render_mode="rgb_array", max_episode_steps=80), set()
    run_trial(env, lambda _: frames.add(env.render().tobytes()) or 1)
    assert len(frames) >= 3


def test_importing_the_package_imports_no_task():
    code = "import sys, nengo_rl; print([name for name in sys.modules if 'envs.tasks.' in name or name == 'PIL'])"
    assert run_process(sys.executable, "-c", code).stdout.strip() == "['nengo_rl.envs.tasks.registration']"


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("WaterMaze", "platform_position", (0.7, 0.7)),
        ("WaterMaze", "platform_position", (0.85, 0)),
        ("WaterMaze", "platform_position", None),
        ("WaterMaze", "platform_position", [0.1, math.nan]),
        ("WaterMaze", "has_platform", "no"),
        ("WaterMaze", "start_angles", []),
        ("WaterMaze", "speed", 1.0),
        ("WaterMaze", "length_unit", "ft"),
        ("LinearTrack", "length", math.inf),
        ("LinearTrack", "direction", 0),
        ("LinearTrack", "step_duration", 0),
        ("LinearTrack", "step_reward", "1"),
        ("TMaze", "delay", 0.12),
        ("TMaze", "delay", -1),
        ("TMaze", "cue_duration", 0),
        ("Conditioning", "omission_probability", 1.1),
        ("Conditioning", "mean_interval", 0.2),
    ],
)
def test_invalid_argument_is_named(name, key, value):
    with pytest.raises(ValueError, match=key):
        create_task(name, **{key: value})


@pytest.mark.parametrize(("unit", "scale"), [("m", 1), ("cm", 100)])
def test_straight_swim_has_the_shortest_latency(unit, scale):
    env = create_task("WaterMaze", platform_position=(-0.5, 0), start_angles=[0], length_unit=unit, step_reward=-0.01)
    observations, rewards, infos = run_trial(env, lambda _: WEST)
    # The edge is 0.9 + 0.5 - 0.1 = 1.3 m away: 18 steps of 7.5 cm, of which step 12 reaches the center.
    assert observations[:, 0] / scale == pytest.approx(0.9 - 0.075 * np.arange(19), abs=1e-6)
    assert rewards[1:] == pytest.approx([-0.01] * 17 + [0.99])
    assert infos[-1].pop("target_quadrant_fraction") * 18 in (6, 7)
    expected = {"shortest_steps": 18, "shortest_latency": 4.5, "latency": 4.5, "platform_crossings": 1}
    assert infos[-1] == pytest.approx(expected | {"path_length": 1.35 * scale})
    assert env.metadata["observation_labels"] == [f"x ({unit})", f"y ({unit})"]
    assert env.observation_space == gym.spaces.Box(-scale, scale, (2,))


def test_probe_trial_has_no_reward_and_keeps_its_measures():
    env = create_task("WaterMaze", platform_position=(-0.5, 0), start_angles=[0], has_platform=False, speed=0.28)
    observations, rewards, infos = run_trial(env, lambda _: WEST)
    # Steps of 7 cm pass the center on step 13, reach the platform's edge on step 19, and stop at the wall.
    assert (len(rewards), rewards.any()) == (481, False)
    assert observations[-1] == pytest.approx([-1, 0], abs=1e-4)
    expected = {"shortest_steps": 19, "shortest_latency": 4.75, "latency": 4.75, "platform_crossings": 1}
    assert infos[40] == pytest.approx(expected | {"path_length": 1.9, "target_quadrant_fraction": 28 / 40})


def test_random_swim_takes_eight_times_the_shortest_latency_from_every_start():
    env, rng, ratios = create_task("WaterMaze"), np.random.default_rng(0), {}
    for seed in range(120):
        observations, _, infos = run_trial(env, lambda _: rng.integers(8), seed)
        ratios.setdefault(tuple(observations[0]), []).append(infos[-1]["latency"] / infos[-1]["shortest_latency"])
    assert len(ratios) == 4
    assert min(map(np.mean, ratios.values())) >= 8


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(0, 2 * math.pi), st.floats(0.05, 0.75), st.integers(0, 99))
def test_measures_agree_with_the_trajectory(angle, distance, seed):
    platform = distance * np.array([math.cos(angle), math.sin(angle)])
    env, rng = create_task("WaterMaze", platform_position=platform), np.random.default_rng(seed)

    def select_action(position):
        x, y = platform - position
        return rng.integers(8) if rng.random() < seed / 100 else round(math.atan2(y, x) * 4 / math.pi) % 8

    observations, _, infos = run_trial(env, select_action, seed)
    x, y = observations[1:].T
    assert np.hypot(x, y).max() <= 1 + 1e-6
    assert len(x) >= infos[-1]["shortest_steps"]
    assert infos[-1]["path_length"] == pytest.approx(np.hypot(*np.diff(observations.T)).sum(), abs=1e-4)
    alignment = np.cos(np.arctan2(y, x) - angle) - math.cos(math.pi / 4)
    assert np.mean(alignment > 1e-5) <= infos[-1]["target_quadrant_fraction"] <= np.mean(alignment > -1e-5)


@pytest.mark.parametrize("direction", [1, -1])
def test_track_is_run_in_one_direction(direction):
    env, actions = create_task("LinearTrack", direction=direction, length_unit="cm"), iter([0, 0] + [1] * 40)
    observations, rewards, infos = run_trial(env, lambda _: next(actions))
    assert observations[:, 0] == pytest.approx(100 + direction * (np.r_[0, 0, np.arange(0, 201, 5)] - 100))
    assert rewards.tolist() == [0] * 42 + [1]
    assert infos[-1] == {"shortest_steps": 40, "shortest_latency": 5, "latency": 5.25, "path_length": 200}


@pytest.mark.parametrize("delay_steps", [0, 30])
def test_t_maze_delay_holds_no_trace_of_the_cue(delay_steps):
    env, rng, cues = create_task("TMaze", delay=0.05 * delay_steps), np.random.default_rng(0), []
    for seed in range(100):
        choice = seed % 2
        observations, rewards, infos = run_trial(
            env, lambda x, choice=choice: choice if x[2] else rng.integers(2), seed
        )
        cues.append(cue := infos[0]["cue"])
        assert observations.tolist() == [[1 - cue, cue, 0]] * 5 + [[0, 0, 0]] * delay_steps + [[0, 0, 1], [0, 0, 0]]
        assert rewards.sum() == rewards[-1] == infos[-1]["is_correct"] == (choice == cue)
    assert scipy.stats.binomtest(sum(cues), len(cues)).pvalue > 0.01


def test_conditioning_has_the_stated_times_and_probabilities():
    env, onsets, omission_count = create_task("Conditioning", omission_probability=0.3), [], 0
    for seed in range(500):
        observations, rewards, infos = run_trial(env, lambda _, seed=seed: seed % 2, seed)
        (onset,), (reward_step,) = (
            np.flatnonzero([x[key] for x in infos]) for key in ("is_cue_onset", "is_reward_time")
        )
        assert observations[:, 0].tolist() == [0] * onset + [1] * 5 + [0] * 26
        assert (infos[0]["cue_time"], infos[0]["reward_time"]) == pytest.approx((0.05 * onset, 0.05 * onset + 1))
        assert reward_step == onset + 20
        assert rewards.sum() == rewards[reward_step] == 1 - infos[-1]["is_omitted"]
        onsets.append(onset)
        omission_count += infos[-1]["is_omitted"]
    assert scipy.stats.binomtest(omission_count, 500, 0.3).pvalue > 0.01
    # 10 steps plus a geometric number with mean 20, whose variance is 20 * 21.
    assert min(onsets) == 10
    assert np.mean(onsets) == pytest.approx(30, abs=3 * math.sqrt(420 / 500))
    assert np.std(onsets) == pytest.approx(math.sqrt(420), rel=0.2)


def test_default_agent_chooses_correctly_only_with_a_repeated_cue():
    scores = []
    for repeats_cue in (True, False):
        with nengo_rl.Agent("nengo_rl/TMaze-v0", env_kwargs={"repeats_cue": repeats_cue}, neuron_count=500) as agent:
            scores.append(agent.train(6400).returns[-100:].mean())
    assert scores[0] > 0.85
    assert 0.35 < scores[1] < 0.65
