import gymnasium as gym
import nengo
import numpy as np
import pytest
from gymnasium import spaces

import nengo_rl
from nengo_rl import Agent, figures, gui
from nengo_rl.benchmarks.batches import BatchMember
from nengo_rl.benchmarks.reports.conditioning import measure_errors, record_trials
from nengo_rl.benchmarks.reproduce import select_runs
from nengo_rl.runtime.config_files import create_config

from environments import SamplingEnv
from helpers import add_sequence, call_cli, get_cli_error, mark_extra, read_summary, simulate

MAZE = "nengo_rl/TMaze-v0"
SHORT_MEMORY = {"memory": True, "memory_windows": (4, 16), "memory_order": 2}


def run_memory(observation_space, action_space, observations, actions, is_transition):
    """Return the extended observations. With a window of one step, its coefficient is nearly the last input."""
    spec = nengo_rl.GymnasiumNetwork(SamplingEnv(observation_space, action_space)).spec
    with nengo.Network(seed=0) as network:
        memory = nengo_rl.ObservationMemory(spec, windows=(1,), order=1)
        for rows, port in ((observations, memory.input), (actions, memory.action), (is_transition, memory.feedback[2])):
            nengo.Connection(add_sequence(np.c_[rows], spec.step_duration), port, synapse=None)
        nengo.Probe(memory.observation)
    (output,) = simulate(network, len(observations), dt=spec.step_duration)
    assert output.shape[1] == memory.spec.observation_size == spaces.flatdim(memory.spec.observation_space[0]) + 1
    return output


def test_memory_holds_binary_digits_and_the_previous_action_until_an_episode_starts():
    space = spaces.Tuple([spaces.Box(-9, 9), spaces.Discrete(3)])
    output = run_memory(space, spaces.Discrete(2), [[5, 2], [7, 1], [3, 0]], [1, 0, 1], [0, 1, 0])
    decay = np.exp(-1)
    expected = [
        [5, 0, -1, 1, 0, 2],
        [7, -2 * decay, 1 - 2 * decay, 2 * decay - 1, 1 - decay, 1],
        [3, 0, -1, -1, 0, 0],
    ]
    np.testing.assert_allclose(output, expected, atol=1e-6)


def test_memory_holds_continuous_actions():
    output = run_memory(spaces.Discrete(1), spaces.Box(-1, 1, (2,)), [0, 0], [[0.5, -1], [0, 0]], [0, 1])
    np.testing.assert_allclose(output[1, :2], np.array([0.5, -1]) * (1 - np.exp(-1)), atol=1e-6)


@pytest.fixture(scope="module")
def spiking_agent():
    with Agent(MAZE, env_kwargs={"delay": 0.25}, spiking_memory=True, **SHORT_MEMORY) as agent:
        agent.train(5000)
        yield agent


def test_choice_depends_on_the_memory_neurons(spiking_agent):
    assert spiking_agent.evaluate(100).mean() > 0.9
    assert spiking_agent.record("memory.neurons", 1).get_rows("memory.neurons").sum() > 1000
    with spiking_agent.lesion("memory.neurons", fraction=1.0):
        assert spiking_agent.evaluate(100).mean() < 0.65


@pytest.mark.parametrize(("keeps_memory", "low", "high"), [(True, 0.9, 1), (False, 0.25, 0.75)])
def test_prediction_remembers_within_an_episode(spiking_agent, keeps_memory, low, high):
    env, rewards = gym.make(MAZE, delay=0.25), []
    for seed in range(30):
        observation, is_first, is_terminal = env.reset(seed=seed)[0], True, False
        while not is_terminal:
            action = spiking_agent.predict(observation, episode_start=is_first or not keeps_memory)
            (observation, reward, is_terminal, _, _), is_first = env.step(action), False
        rewards.append(reward)
    assert low <= np.mean(rewards) <= high


def test_training_resumes_exactly_within_an_episode(spiking_agent, tmp_path):
    spiking_agent.train(3)
    spiking_agent.save(path := tmp_path / "agent.npz")
    with Agent.load(path) as loaded:
        loaded.train(100)
        spiking_agent.train(100)
        np.testing.assert_equal(dict(loaded.state), dict(spiking_agent.state))
    with pytest.raises(ValueError, match=r"was trained with memory_windows=.4\.0, 16\.0."):
        Agent.load(path, memory_windows=(4, 32))


def test_maps_name_the_coefficients(spiking_agent):
    axes = figures.plot_value_map(spiking_agent, variables=(2, 4))
    assert axes.get_xlabel() == "choice signal (0 or 1)"
    assert axes.get_ylabel() == "Memory of variable 1, window 0, degree 0"


@mark_extra("flax")
def test_batch_clears_the_memory_at_each_episode():
    member = BatchMember(create_config(env_id="CartPole-v1", compile_environment=True, **SHORT_MEMORY))
    with member.network as network:
        probes = nengo.Probe(network.memory.observation[4:]), nengo.Probe(network.environment.feedback[2])
    with nengo_rl.BatchSimulator([network], network.dt) as batch:
        batch.run_steps(200)
    coefficients, is_transition = (batch.simulators[0].data[probe] for probe in probes)
    assert np.sum(is_transition == 0) > 1
    np.testing.assert_array_equal(np.abs(coefficients).max(axis=1) > 1e-6, is_transition[:, 0])


def test_gui_model_keeps_the_connections_of_the_memory():
    model = gui.create_model(MAZE, **SHORT_MEMORY)
    assert model.memory in model.networks
    with model:
        nengo.Probe(model.memory.observation), nengo.Probe(model.environment.observation)
    extended, observations = simulate(model, 8, dt=model.dt)
    np.testing.assert_array_equal(extended[:, :3], observations)
    assert extended[-1, 3:5].max() > 0.1  # The cue is off, and in the memory.
    assert extended[-1, 6] != 0  # So are the actions.


@mark_extra("popgym")
def test_command_line_trains_on_a_popgym_id(tmp_path):
    call_cli("train", "popgym-RepeatPreviousEasy-v0", "--memory", "--max-steps", 102, "--output-directory", tmp_path)
    assert read_summary(tmp_path)["episodes"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--spiking-memory"], "spiking_memory=True has no effect with memory=False"),
        (["--memory", "--memory-windows", 0], "The length of a window must be between 1"),
        (["--memory", "--encoder", "one-hot"], "memory=True gives the encoder 75 variables"),
        (["--memory", "--encoder", "place"], "memory=True gives the encoder 75 variables"),
    ],
)
def test_invalid_settings_are_named(tmp_path, arguments, message):
    assert message in get_cli_error("train", MAZE, "--output-directory", tmp_path, *arguments)


def test_conditioning_moves_the_error_to_the_cue_and_dips_on_omission():
    (run, _) = select_runs("conditioning", is_quick=True)
    errors = measure_errors(record_trials(create_config(run.config, seed=0, max_steps=12_000)))
    assert errors["early_at_reward"] > 0.8
    assert errors["late_at_reward"] < 0.7
    assert errors["late_at_cue"] > max(errors["early_at_cue"], 0.08)
    assert errors["omitted_at_reward"] < -0.25
