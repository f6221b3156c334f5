from importlib.util import find_spec

import numpy as np
import pytest

from nengo_rl import Agent

from environments import SamplingEnv
from helpers import call_cli, mark_extra, read_episodes, read_summary


@mark_extra("tf_keras")
@pytest.mark.parametrize(
    ("env_id", "expected"),
    [("CartPole-v1", (34_178, 33_921)), ("Acrobot-v1", (34_691, 34_177)), ("LunarLander-v3", (35_204, 34_433))],
)
def test_art_critic_has_the_thesis_parameter_counts(env_id, expected):
    runner = Agent(env_id, model="art-critic", encoder="raw")._runner.learner
    assert (runner.actor.count_params(), runner.critic.count_params()) == expected


@mark_extra("tf_keras")
@pytest.mark.parametrize(("end", "length", "expected"), [((False, True), 7, 5), ((True, False), 1, 1)])
def test_art_critic_bootstraps_only_on_truncation(end, length, expected):
    agent = Agent(SamplingEnv(length=length, end=end), model="art-critic", encoder="raw", discount=0.8, adam_rate=0.04)
    agent.train(1500)
    assert agent._runner.learner.critic(np.zeros((1, 1))).numpy().item() == pytest.approx(expected, rel=0.05)


@mark_extra("tf_keras")
def test_art_critic_learns_and_resumes_exactly(tmp_path):
    agent = Agent("CartPole-v1", model="art-critic", encoder="ssp")
    agent.train(3000)
    agent.save(tmp_path / "agent.npz")
    np.testing.assert_array_equal(Agent.load(tmp_path / "agent.npz").train(1000).returns, agent.train(1000).returns)
    assert agent.history.mean_return > 45


@pytest.mark.skipif(find_spec("sb3_contrib") is None, reason="The group 'peers' is not installed")
@pytest.mark.parametrize("model", ["ppo", "dqn", "qr-dqn", "recurrent-ppo"])
def test_peers_write_the_usual_run_directory(tmp_path, model):
    call_cli("train", "CartPole-v1", "--model", model, "--max-steps", 400, "--output-directory", tmp_path)
    summary = read_summary(tmp_path)
    assert (summary["steps"], summary["episodes"]) == (400, len(read_episodes(tmp_path)) - 1)


@pytest.mark.skipif(find_spec("sb3_contrib") is None, reason="The group 'peers' is not installed")
@pytest.mark.parametrize("starts", [[[1, 0, 0], [0, 0, 0]], [[0, 0, 1], [1, 1, 0]]])
def test_lstm_policy_agrees_with_the_stock_policy(starts):
    import torch
    from sb3_contrib.ppo_recurrent import MlpLstmPolicy

    from nengo_rl.benchmarks.baselines.lstm_policy import SequenceLstmPolicy

    torch.manual_seed(0)
    states = torch.randn(1, 2, 5), torch.randn(1, 2, 5)
    arguments = torch.randn(6, 4), states, torch.tensor(starts).float().ravel(), torch.nn.LSTM(4, 5)
    torch.testing.assert_close(
        *(policy._process_sequence(*arguments) for policy in (SequenceLstmPolicy, MlpLstmPolicy))
    )
