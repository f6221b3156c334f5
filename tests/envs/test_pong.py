import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import nengo_rl
from nengo_rl.envs.pong.policies import follow_ball
from nengo_rl.envs.pong.registration import PAPER_SCORES

from helpers import PONG


@pytest.mark.parametrize("task", PAPER_SCORES)
def test_tasks_pass_the_gymnasium_checker(task):
    env = gym.make(f"nengo_rl/Pong{task}-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    x, y, *_ = env.reset(seed=0)[0]
    assert env.render()[round(320 - y), round(x)].tolist() == [255, 255, 255]


@settings(max_examples=5)
@given(seed=st.integers(0, 2**31), task=st.sampled_from(list(PAPER_SCORES)))
def test_game_obeys_its_rules_and_reports_its_counts(seed, task):
    env = gym.make(f"nengo_rl/Pong{task}-v0")
    observation, _ = env.reset(seed=seed)
    rewards, hit_count, is_over = [], 0, False
    while not is_over:
        previous, predicted_y = observation, env.unwrapped.game.arrival_y
        action = follow_ball(env, observation)
        observation, reward, is_over, is_truncated, info = env.step(action)
        rewards.append(reward)
        assert env.observation_space.contains(observation)
        assert not is_truncated
        if previous[0] in (16, 304):
            assert previous[1] == pytest.approx(predicted_y)
        if previous[0] == 304:
            is_hit = abs(previous[1] - np.clip(previous[4] + 4 * (1 - action), 9, 311)) <= 11
            assert reward == is_hit - 1
            hit_count += is_hit
        if not reward:
            np.testing.assert_allclose(observation[:2] - previous[:2], observation[2:4], atol=1e-4)
    assert max(rewards.count(1), rewards.count(-1)) == 21
    assert (info["hits"], info["misses"]) == (hit_count, rewards.count(-1))
    assert info["rally_lengths"] == tuple(np.diff(np.flatnonzero(rewards), prepend=-1))


@pytest.mark.parametrize(
    ("model", "expected", "game_count"),
    [("random", -18.6, 20), ("follower", -8.8, 30), ("extrapolator", 16.7, 15), ("oracle", 20.7, 5)],
)
def test_fixed_policies_score_as_in_the_specification(model, expected, game_count):
    assert nengo_rl.Agent("nengo_rl/PongMidEasy-v0", model=model).evaluate(game_count).mean() == pytest.approx(
        expected, abs=2
    )


def test_invalid_action_is_refused():
    env = gym.make(PONG)
    env.reset()
    with pytest.raises(ValueError, match="got 3"):
        env.step(3)
