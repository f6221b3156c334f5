import gymnasium as gym
import nengo
import numpy as np
import pytest
from controllers import CUED_CHOICE, StockPES

import nengo_rl
from nengo_rl import Agent, Recording
from nengo_rl.benchmarks.cli import run_cli
from nengo_rl.runtime.summary import create_summary

from helpers import mark_extra

SETTINGS = {"neuron_count": 100, "seed": 1}
SPIKES, TIMES, TD_ERROR = "encoder.neurons", "encoder.neurons.spike_times", "actor_critic.td_error"
TARGETS = [SPIKES, TIMES, "encoder.neurons.voltage", TD_ERROR, "actor_critic.value", "weights"]


class TransitionLog(gym.Wrapper):
    """Appends [observation, reward, action that led to it] to a list per episode."""

    def __init__(self, env, episodes):
        super().__init__(env)
        self.append_episode = episodes.append

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        self.rows = [(observation, 0.0, None)]
        self.append_episode(self.rows)
        return observation, info

    def step(self, action):
        result = self.env.step(action)
        self.rows.append((*result[:2], action))
        return result


class DrivenCells(nengo_rl.Controller):
    """Neurons on the observation. The actions do not depend on them, nor therefore on dt."""

    def __init__(self, spec, seed, *, is_exact: bool = True):
        super().__init__(spec, seed)
        with self:
            self.cells = nengo.Ensemble(20, 3, radius=3, neuron_type=nengo_rl.ExactLIF() if is_exact else nengo.LIF())
            nengo.Connection(self.observation, self.cells, synapse=None)


@pytest.fixture(scope="module")
def agent():
    with Agent("CartPole-v1", **SETTINGS) as agent:
        agent.train(300)
        yield agent


@pytest.fixture(scope="module")
def recording(agent):
    return agent.record(TARGETS, 3)


def assert_recordings_equal(actual, expected):
    assert (list(actual), actual.metadata) == (list(expected), expected.metadata)
    np.testing.assert_array_equal(actual.episodes, expected.episodes)
    for name in expected:
        for actual_rows, expected_rows in zip(actual[name], expected[name], strict=True):
            np.testing.assert_array_equal(actual_rows, expected_rows, strict=True)


def test_recording_runs_the_episodes_of_evaluation(agent, recording):
    np.testing.assert_array_equal(recording.returns, agent.evaluate(3))
    assert recording.episodes["number"].tolist() == [1, 2, 3]
    assert [rows.shape for rows in recording[SPIKES]] == [(n + 1, 100) for n in recording.episodes["length"]]
    np.testing.assert_array_equal(recording.compute_rates(TIMES)[1], recording.compute_rates(SPIKES)[1])
    np.testing.assert_array_equal(recording.compute_rates(TIMES, 7)[1], recording[SPIKES][1][:, 7] / 0.05)
    np.testing.assert_array_equal(recording["weights"][2][0], agent.state["weights"])


@pytest.mark.parametrize(
    ("env_id", "settings", "targets"),
    [
        ("CartPole-v1", SETTINGS, TARGETS),
        ("CartPole-v1", SETTINGS | {"compile_environment": True}, [SPIKES, "actor_critic.connection.weights"]),
        (CUED_CHOICE, {"model": StockPES, "backend": "nengo"}, ["cells", "cells.neurons.voltage", "readout"]),
    ],
)
def test_recording_changes_no_result_of_training(env_id, settings, targets):
    with Agent(env_id, **settings) as recorded, Agent(env_id, **settings) as control:
        recorded.train(5)
        recording = recorded.record(targets, 6, is_learning=True, weight_interval=4)
        assert len(recording.episodes) == 6
        np.testing.assert_array_equal(recording.returns, recorded.history.returns[-6:])
        np.testing.assert_array_equal([rows.sum() for rows in recording["reward"]], recording.returns)
        assert len(recording.get_rows(targets[-1])) == recording.episodes["length"].sum() // 4
        recorded.train(20)
        control.train(recorded.step_count)
        np.testing.assert_array_equal(recorded.history.returns, control.history.returns)
        for name, expected in control.state.items():
            np.testing.assert_array_equal(recorded.state[name], expected)


def test_rows_align_with_the_environment_across_chunks(monkeypatch):
    monkeypatch.setattr("nengo_rl.runtime.recording.recorder.CHUNK_ELEMENTS", 50)
    episodes = []
    with (
        Agent(lambda: TransitionLog(gym.make("Pendulum-v1", max_episode_steps=30), episodes), **SETTINGS) as agent,
        agent.record_training(["weights"], weight_interval=25) as recorder,
    ):
        agent.train(50)
        weights = agent.state["weights"]
        agent.train(5)
    recording = recorder.recording
    assert recording.episodes[["length", "is_complete"]].tolist() == [(30, True), (25, False)]
    assert [rows.tolist() for rows in recording["weight_steps"]] == [[25], [20]]
    np.testing.assert_array_equal(recording["weights"][1][0], weights)
    for index, rows in enumerate(episodes):
        observations, rewards, actions = zip(*rows, strict=True)
        np.testing.assert_array_equal(recording["observation"][index], observations)
        np.testing.assert_array_equal(recording["reward"][index], np.float32(rewards))
        np.testing.assert_array_equal(recording["action"][index][:-1], actions[1:])


def test_closed_form_spike_times_equal_those_of_stock_neurons_at_a_fine_time_step():
    def record_spikes(**settings):
        with Agent("Pendulum-v1", model=DrivenCells, env_kwargs={"max_episode_steps": 10}, **settings) as agent:
            return agent.record(["cells.spike_times", "cells.voltage"], 1, every_time_step=True)

    dt = 1e-4
    coarse, fine = record_spikes(), record_spikes(is_exact=False, dt=dt, backend="nengo")
    (actual,), (expected,) = coarse["cells.spike_times"], fine["cells.spike_times"]
    assert len(actual) > 300
    assert (np.diff(actual["time"]) >= 0).all()
    actual, expected = (np.sort(spikes, order=["neuron", "time"]) for spikes in (actual, expected))
    np.testing.assert_array_equal(actual["neuron"], expected["neuron"])
    np.testing.assert_allclose(actual["time"], expected["time"], atol=0.6 * dt, rtol=0)
    np.testing.assert_allclose(coarse["cells.voltage"][0], fine["cells.voltage"][0][499::500], atol=1e-3)


def test_silenced_neurons_emit_no_spike_and_contribute_nothing(agent):
    with agent.lesion(SPIKES, fraction=0.5) as lesion:
        recording = agent.record([SPIKES, TIMES, "actor_critic.activity"], 2)
    silenced = list(lesion.indices)
    assert recording.metadata["lesions"][0]["indices"] == silenced
    assert agent.state["mean_rates"][silenced].any()
    assert not np.isin(recording.get_rows(TIMES)["neuron"], silenced).any()
    for target in (SPIKES, "actor_critic.activity"):
        assert recording.get_rows(target).any()
        assert not recording.get_rows(target)[:, silenced].any()


def test_stqn_spikes_have_their_phase_and_can_be_silenced():
    settings = {"model": "stqn", "grid_size": 8, "update_distance": 40, "current_distance": 40, "pfc_count": 8}
    with (
        Agent("nengo_rl/PongMidHard-v0", env_kwargs={"max_episode_steps": 50}, **settings) as agent,
        agent.lesion("stqn.place_cells.neurons", indices=range(32)),
    ):
        recording = agent.record(["stqn.place_cells.neurons", "stqn.pfc.neurons.spike_times"], 1, is_learning=True)
    counts = recording.get_rows("stqn.place_cells.neurons")
    pfc_spike_count = np.count_nonzero(recording.get_rows("stqn.pfc.neurons.spike_times")["time"] > 0.125)
    assert agent.timing["spikes"] == counts[1:].sum() + pfc_spike_count
    assert agent.timing["synaptic_operations"] == 8 * counts[1:].sum()
    assert counts[:, 32:].any()
    assert not counts[:, :32].any()
    phases = recording.get_rows("stqn.pfc.neurons.spike_times")["time"] / 0.125 % 1
    assert len(phases) > 50
    np.testing.assert_allclose(phases, 7 / 8)


def test_streamed_and_saved_files_equal_the_recording_in_memory(agent, recording, tmp_path):
    assert_recordings_equal(agent.record(TARGETS, 3, output=tmp_path / "streamed.npz", memory_limit=1), recording)
    recording.save(tmp_path / "saved.npz")
    assert_recordings_equal(Recording.load(tmp_path / "saved.npz"), recording)
    with np.load(tmp_path / "streamed.npz") as archive:
        np.testing.assert_array_equal(archive[f"data/{SPIKES}"], recording.get_rows(SPIKES))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["saved.npz", "streamed.npz"]


def test_interrupted_recording_keeps_its_rows(tmp_path):
    def raise_interrupt(episode):
        raise KeyboardInterrupt

    with Agent("CartPole-v1", **SETTINGS) as agent:
        with pytest.raises(KeyboardInterrupt), agent.record_training(SPIKES, output=tmp_path / "rows.npz"):
            agent.train(500, raise_interrupt)
        assert Recording.load(tmp_path / "rows.npz").returns.tolist() == agent.history.returns.tolist() != []


@mark_extra("elephant")
def test_elephant_rates_of_the_neo_export_equal_ours(recording):
    from elephant.statistics import mean_firing_rate

    segments = recording.to_neo().segments
    for segment, rates, errors in zip(segments, recording.compute_rates(SPIKES), recording[TD_ERROR], strict=True):
        actual = [mean_firing_rate(train).rescale("Hz").item() for train in segment.spiketrains]
        np.testing.assert_allclose(actual, rates.mean(axis=0), rtol=1e-12)
        (signal,) = segment.filter(name=TD_ERROR)
        np.testing.assert_array_equal(signal.magnitude, errors)
        assert signal.t_stop.item() == pytest.approx(segment.spiketrains[0].t_stop.item())


@mark_extra("pynwb")
def test_nwb_file_is_valid_and_has_the_recording(agent, recording, tmp_path):
    import pynwb

    path = tmp_path / "session.nwb"
    agent.record(TARGETS, 3, output=path)
    assert pynwb.validate(path=path) == []
    with pynwb.NWBHDF5IO(path) as reader:
        file = reader.read()
        np.testing.assert_array_equal(file.trials["return"][:], recording.returns)
        counts = file.acquisition[SPIKES].data[:]
        np.testing.assert_array_equal(counts, recording.get_rows(SPIKES))
        for neuron in range(100):
            histogram, _ = np.histogram(file.units["spike_times"][neuron], 0.05 * np.arange(len(counts) + 1))
            np.testing.assert_array_equal(histogram, counts[:, neuron])
        np.testing.assert_allclose(file.acquisition["weights"].timestamps[:], file.trials["stop_time"][:])


def test_invalid_recordings_are_refused_before_they_start(agent, recording, tmp_path):
    existing = tmp_path / "existing.npz"
    existing.write_text("results")
    cases = [
        ({"targets": ["encoder.spikes"]}, r"valid targets are: .*actor_critic.td_error.*encoder.neurons.voltage"),
        ({"targets": ["encoder"]}, "Unknown target 'encoder'"),
        ({"targets": [SPIKES], "episode_count": 10**6}, "above memory_limit=2,147,483,648; pass output="),
        ({"episode_count": 0}, "episode_count must be"),
        ({"weight_interval": 5}, "no effect"),
        ({"deterministic": True}, "no effect"),
        ({"output": tmp_path / "rows.csv"}, ".npz or .nwb"),
        ({"output": existing}, "already exists"),
    ]
    for arguments, message in cases:
        with pytest.raises((ValueError, FileExistsError), match=message):
            agent.record(**arguments, is_learning=True)
    with pytest.raises(FileExistsError):
        recording.save(existing)
    with pytest.raises(ValueError, match="not a recording"):
        Recording.load(existing)
    assert (agent.step_count, existing.read_text(), list(tmp_path.iterdir())) == (300, "results", [existing])


def count_transition_spikes(recording, target):
    return sum(int(rows[1:].sum()) for rows in recording[target])


def test_counting_spikes_changes_no_result(agent, monkeypatch):
    monkeypatch.setattr("nengo_rl.runtime.network_runner.create_spike_counter", lambda network: None)
    with Agent("CartPole-v1", **SETTINGS) as control:
        control.train(300)
        assert "spikes" in agent.timing.keys() - control.timing.keys()
        np.testing.assert_equal(dict(agent.state), dict(control.state))


def test_summary_counts_the_recorded_spikes_and_survives_a_checkpoint(tmp_path):
    with Agent("CartPole-v1", **SETTINGS) as agent:
        with agent.record_training(SPIKES) as recorder:
            agent.train(1500)
        agent.save(tmp_path / "agent.npz")
    expected = count_transition_spikes(recorder.recording, SPIKES) / 1500
    with Agent.load(tmp_path / "agent.npz") as loaded:
        for summary in (create_summary(agent, "finished"), create_summary(loaded, "finished")):
            assert summary["spikes_per_step"] == round(expected, 3) > 0
            assert summary["synaptic_operations_per_step"] == round(3 * expected, 3)  # The critic and two actions.
    with Agent("CartPole-v1", model="random") as agent:
        agent.train(10)
        assert create_summary(agent, "finished")["spikes_per_step"] is None


@mark_extra("nengo_dl")
def test_nengo_dl_records_and_silences_like_the_compiled_simulator():
    def record_training(backend):
        with (
            Agent("Pendulum-v1", model=DrivenCells, env_kwargs={"max_episode_steps": 5}, backend=backend) as agent,
            agent.lesion("cells", fraction=0.5),
        ):
            recording = agent.record(["cells", "cells.spike_times"], 2, is_learning=True)
            assert agent.timing["spikes"] == count_transition_spikes(recording, "cells") > 0
            return recording

    actual, expected = record_training("nengo-dl"), record_training("jax")
    for target in ("cells", "observation", "reward"):
        np.testing.assert_array_equal(actual[target], expected[target])
    times = [recording.get_rows("cells.spike_times")["time"] for recording in (actual, expected)]
    np.testing.assert_allclose(*times, atol=1e-5)


def test_commands_record_training_and_evaluation(tmp_path):
    directory, output = tmp_path / "run", tmp_path / "evaluation.npz"
    train = ["train", "CartPole-v1", "--neuron-count", "100", "--output-directory", str(directory)]
    with pytest.raises(SystemExit, match="Unknown target"):
        run_cli([*train, "--record", "spikes"])
    assert not directory.exists()
    run_cli([*train, "--max-steps", "100", "--record", SPIKES])
    run_cli([*train, "--max-steps", "200", "--resume", "--record", SPIKES])
    record = ["record", str(directory), "--targets", SPIKES, "--episodes", "2", "--output", str(output)]
    run_cli(record)
    with pytest.raises(SystemExit, match="already exists"):
        run_cli(record)
    episodes = np.concatenate([Recording.load(directory / f"recording{suffix}.npz").episodes for suffix in ("", "-2")])
    with Agent.load(directory) as agent:
        np.testing.assert_array_equal(episodes["return"][episodes["is_complete"]], agent.history.returns)
        np.testing.assert_array_equal(Recording.load(output).returns, agent.evaluate(2))
