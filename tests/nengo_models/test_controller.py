import json
import shutil
import sys

import gymnasium as gym
import nengo
import numpy as np
import pytest
import tomli_w
from controllers import CUED_CHOICE, EveryStockRule, RandomFeatures, SlowCritic, StockPES

import nengo_rl
from nengo_rl import Agent
from nengo_rl.benchmarks.stored_settings import find_differences, flatten_config

from environments import SamplingEnv
from helpers import COMMAND, ROOT, call_cli, get_cli_error, mark_extra, read_episodes, run_process

# The environment, the model, its flags, the steps, and the evaluation return that it must exceed.
MODELS = {
    "memory": ("nengo_rl/TMaze-v0", "own_model:MemoryController", ["--retention", 0.9], 10_000, 0.99),
    "pes": (CUED_CHOICE, "controllers:StockPES", ["--neuron-count", 30], 60, 0.9),
    "spa": (CUED_CHOICE, "controllers:SpaSelection", ["--learning-rate", 6e-4], 40, 0.8),
}


@pytest.fixture(autouse=True)
def add_example_module(tmp_path, monkeypatch):
    shutil.copy(ROOT / "docs/examples/own_model.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_users_model_trains_resumes_exactly_and_reloads_in_a_new_process(tmp_path, name):
    env_id, model, flags, steps, minimum_return = MODELS[name]
    arguments = ["train", env_id, "--model", model, *flags, "--output-directory"]
    call_cli(*arguments, "whole", "--max-steps", steps)
    call_cli(*arguments, "split", "--max-steps", steps // 3)
    call_cli("train", "--output-directory", "split", "--resume", "--max-steps", steps)
    assert read_episodes(tmp_path / "split") == read_episodes(tmp_path / "whole")
    whole, split = Agent.load("whole"), Agent.load("split")
    np.testing.assert_equal(dict(split.state), dict(whole.state))
    assert f"{flags[0][2:].replace('-', '_')} = {flags[1]}" in (tmp_path / "whole/config.toml").read_text()
    assert name != "memory" or whole.solved_at_step is not None
    # The memory model's action probabilities fluctuate between updates, so its most probable action is tested.
    result = run_process(COMMAND, "evaluate", "split", *["--deterministic"] * (name == "memory"))
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["mean_return"] > minimum_return


def test_users_models_run_over_seeds_on_workers_and_in_sweeps(tmp_path):
    groups = [
        {"environments": [env_id], "models": [model], "settings": {"max_steps": steps // 4}}
        for env_id, model, _, steps, _ in MODELS.values()
    ]
    (tmp_path / "own.toml").write_text(tomli_w.dumps({"seeds": [0, 1, 2], "groups": groups}))
    call_cli("benchmark", "own.toml", "--workers", 1)
    call_cli("report", "runs/own")
    rows = (tmp_path / "runs/own/report/summary.csv").read_text().splitlines()[1:]
    assert sorted(row.split(",")[1:3] for row in rows) == sorted([model, "3"] for _, model, *_ in MODELS.values())
    sweep = {
        "trial_count": 2,
        "settings": {"env_id": CUED_CHOICE, "model": "controllers:StockPES", "max_steps": 16},
        "parameters": {"learning_rate": {"low": 1e-4, "high": 1e-3}},
    }
    (tmp_path / "sweep.toml").write_text(tomli_w.dumps(sweep))
    call_cli("sweep", "sweep.toml", "--workers", 1)
    assert 1e-4 <= Agent(config="runs/sweep/best.toml").config.learning_rate <= 1e-3


def test_prediction_keeps_the_memory_within_an_episode_only():
    agent = Agent("nengo_rl/TMaze-v0", model="own_model:MemoryController", retention=0.9)
    agent.train(10_000)

    def collect_choices(keeps_state):
        env, choices = gym.make("nengo_rl/TMaze-v0"), []
        for seed in range(8):
            observation, is_start, is_done = env.reset(seed=seed)[0], True, False
            while not is_done:
                action = agent.predict(observation, deterministic=True, episode_start=is_start or not keeps_state)
                observation, _, is_done, _, info = env.step(action)
                is_start = False
                if seed == 0:
                    agent.evaluate(1, deterministic=True)
            choices.append((info["cue"], action))
        return set(choices)

    assert collect_choices(keeps_state=True) == {(0, 0), (1, 1)}
    assert len({action for _, action in collect_choices(keeps_state=False)}) == 1
    with pytest.raises(ValueError, match="deterministic cannot change"):
        agent.predict(np.zeros(3), episode_start=False)


@pytest.mark.parametrize("backend", ["jax", "nengo", pytest.param("nengo-dl", marks=mark_extra("nengo_dl"))])
def test_every_stock_rule_persists_is_saved_and_is_frozen_in_evaluation(backend):
    settings = {"model": EveryStockRule, "has_rls": backend != "nengo-dl"}  # NengoDL has no RLS.
    agent = Agent(CUED_CHOICE, backend=backend, **settings)
    initial = dict(agent.state)
    agent.train(3)
    agent.save("agent.npz")
    weight_keys = {"decoded[pes].weights", "decoded[rls].weights", "memory.encoders", "connections[pre->post].weights"}
    assert weight_keys < agent.state.keys()
    assert ("decoded[rls].learning_rule.inv_gamma" in agent.state) == settings["has_rls"]
    assert not any(np.array_equal(agent.state[key], initial[key]) for key in weight_keys)
    agent.evaluate(2)
    frozen = agent._inference._runners["evaluation", False][0].get_state()
    np.testing.assert_equal({key: frozen[key] for key in weight_keys}, {key: agent.state[key] for key in weight_keys})
    loaded, reference = Agent.load("agent.npz", backend=backend), Agent(CUED_CHOICE, **settings)
    agent.train(2), loaded.train(2), reference.train(5)
    np.testing.assert_equal(dict(loaded.state), dict(agent.state))
    for key in weight_keys:
        change = reference.state[key] - initial[key]
        assert np.linalg.norm(agent.state[key] - initial[key] - change) < 0.1 * np.linalg.norm(change)


class Plain(nengo_rl.Controller):
    def __init__(self, spec, seed):
        super().__init__(spec, seed)
        with self:
            self.encoder = nengo_rl.GridCellEncoder(spec.dimensions, neuron_count=200)
            self.actor_critic = nengo_rl.ActorCritic(self.encoder.neurons, spec.action_space)
            nengo.Connection(self.observation, self.encoder.input, synapse=None)
            self.actor_critic.connect_ports(self)


def test_our_networks_follow_the_mode_inside_a_users_controller():
    agent = Agent("CartPole-v1", model=Plain)
    assert {agent.predict(np.zeros(4)) for _ in range(30)} == {0, 1}
    assert len({agent.predict(np.zeros(4), deterministic=True) for _ in range(30)}) == 1
    agent.train(100)
    agent.evaluate(2)
    assert {"actor_critic.connection.weights", "encoder.scaler.mean"} < agent.state.keys()
    frozen = agent._inference._runners["evaluation", False][0].get_state()
    assert "encoder.scaler.sample_count" in frozen
    np.testing.assert_equal(frozen, {key: agent.state[key] for key in frozen})
    assert agent.network.dt == 0.05


class Renamed(StockPES):
    def __init__(self, spec, seed, **settings):
        super().__init__(spec, seed, **settings)
        self.decoders = vars(self).pop("readout")


class Extended(StockPES):
    def __init__(self, spec, seed, **settings):
        super().__init__(spec, seed, **settings)
        with self:
            nengo.Connection(self.feedback[0], nengo.Node(size_in=1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"neuron_count": 41}, r"readout.weights has shape \(1, 40\).*\(1, 41\)"),
        ({"model": Renamed}, "has the learned state.*'readout.weights'.*'decoders.weights'"),
        ({"model": Extended}, "ensemble cells has other tuning curves"),
    ],
)
def test_checkpoint_of_a_changed_controller_is_refused_with_the_key(settings, message):
    Agent(CUED_CHOICE, model=StockPES).save("agent.npz")
    with pytest.raises(ValueError, match=message):
        Agent.load("agent.npz", **settings)


def test_class_that_cannot_be_imported_is_passed_to_load():
    class Local(StockPES):
        pass

    Agent(CUED_CHOICE, model=Local, learning_rate=0.5).save("agent.npz")
    with pytest.raises(ValueError, match="pass model explicitly"):
        Agent.load("agent.npz")
    assert Agent.load("agent.npz", model=Local).config.learning_rate == 0.5
    assert Agent.load("agent.npz", model=Local, learning_rate=0.1).config.learning_rate == 0.1


def test_unseeded_values_are_refused():
    class Unseeded(nengo_rl.Controller):
        def __init__(self, spec, seed):
            super().__init__(spec, seed)
            with self:
                transform = np.random.default_rng().random((1, 1))
                self.mixing = nengo.Connection(self.observation, nengo.Node(size_in=1), transform=transform)

    with pytest.raises(ValueError, match="other values in mixing each time"):
        Agent(SamplingEnv(), model=Unseeded)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"neuron_cont": 3}, "nearest valid key is 'neuron_count'"),
        ({"neuron_count": 2.5}, "neuron_count = 2.5"),
        ({"learning_rate": float("nan")}, "finite"),
        ({"dt": 0.01}, "LIF neurons need dt <= 0.002"),
        ({"compile_environment": True}, "compile_environment"),
        ({"model": "os:system"}, "not a subclass"),
        ({"model": "controllers:Missing"}, "cannot import model"),
    ],
)
def test_users_settings_are_validated(settings, message):
    with pytest.raises(ValueError, match=message):
        Agent("CartPole-v1" if "compile_environment" in settings else CUED_CHOICE, **{"model": StockPES} | settings)


def test_users_encoder_and_rule_are_named_like_built_in_ones(tmp_path):
    names = ["--encoder", "controllers:RandomFeatures", "--rule=controllers:SlowCritic"]
    flags = ["--frequency", 0.5, "--slowdown", 4, "--neuron-count", 300, "--max-steps", 4000]
    call_cli("train", "CartPole-v1", *names, *flags, "--output-directory", "run")
    agent = Agent.load("run")
    assert (type(agent.network.encoder), type(agent.network.actor_critic.rule_type)) == (RandomFeatures, SlowCritic)
    assert agent.network.actor_critic.rule_type.critic_rate == 0.1
    assert agent.history.mean_return > 40
    expected = Agent("CartPole-v1", encoder=RandomFeatures, rule=SlowCritic, frequency=0.5, slowdown=4)
    assert find_differences(flatten_config(x.config) for x in (agent, expected)) == ["max_steps", "neuron_count"]
    with pytest.raises(ValueError, match=r"trained with frequency=0\.5"):
        Agent.load("run", frequency=2)
    assert "frequency = -1" in get_cli_error("train", "CartPole-v1", *names, "--frequency", -1)


@pytest.mark.parametrize("setting", ["env_id", "model", "encoder", "wrappers"])
@pytest.mark.parametrize("path", ["received", "received/checkpoint.npz"])
def test_loading_imports_nothing_from_the_loaded_directory(tmp_path, setting, path):
    (tmp_path / "received").mkdir()
    Agent("CartPole-v1", neuron_count=24).save("received/checkpoint.npz")
    arrays = dict(np.load("received/checkpoint.npz"))
    metadata = json.loads(arrays["metadata"].item())
    metadata["config"][setting] = ["received.module.Name"] if setting == "wrappers" else "received.module:CartPole-v1"
    np.savez("received/checkpoint.npz", **arrays | {"metadata": json.dumps(metadata)})
    (tmp_path / "received/module.py").write_text("open('marker', 'w').close()")
    assert "from its own directory" in get_cli_error("evaluate", path)
    assert not (tmp_path / "marker").exists()


def test_module_in_the_run_directory_is_imported_only_if_named(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/own_task.py").write_text("open('marker', 'w').close()")
    monkeypatch.chdir(tmp_path / "run")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "run")])
    Agent("own_task:CartPole-v1", model="random").save("checkpoint.npz")
    shutil.copy("checkpoint.npz", "agent.npz")
    del sys.modules["own_task"]
    with pytest.raises(ValueError, match="from its own directory"):
        Agent.load(".")
    call_cli("evaluate", ".", "--imports", "own_task", "--episodes", 1)
    del sys.modules["own_task"]
    assert Agent.load("agent.npz").config.env_id == "own_task:CartPole-v1"


def test_guide_shows_the_whole_short_example():
    example = (ROOT / "docs/examples/own_model.py").read_text()
    assert len(example.splitlines()) < 40
    assert example in (ROOT / "docs/own-model.md").read_text()
