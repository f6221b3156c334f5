import json
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from nengo_rl import Agent
from nengo_rl.benchmarks.cli.literals import parse_assignments, parse_literal
from nengo_rl.runtime.config_files import create_config, format_config
from nengo_rl.runtime.values import decode_value, encode_value

from environments import SamplingEnv
from helpers import PONG

SCALARS = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats() | st.text('ab_é"')
KEYS = st.integers(0, 3) | st.sampled_from(["a", "__tuple__"]) | st.tuples(st.integers(0, 3))
VALUES = st.recursive(SCALARS, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(KEYS, x), max_leaves=8)
ENV_KWARGS = {
    "limit": float("inf"),
    "rewards": {1: -0.5, (0, 1): None},
    "size": (3, 4),
    "walls": np.eye(2, dtype=np.int8),
    "path": Path("maps"),
}


class KeywordEnv(SamplingEnv):
    def __init__(self, **keywords):
        super().__init__()
        self.keywords = keywords


gym.register("Keyword-v0", KeywordEnv)


@given(VALUES)
def test_values_survive_json_and_toml(value):
    encoded = {"value": encode_value(value)}
    assert repr(decode_value(json.loads(json.dumps(encoded)))["value"]) == repr(value)
    np.testing.assert_equal(decode_value(tomllib.loads(tomli_w.dumps(encoded)))["value"], value)


def test_env_kwargs_survive_checkpoints_and_configuration_files(tmp_path):
    agent = Agent("Keyword-v0", model="random", env_kwargs=ENV_KWARGS)
    agent.save(tmp_path / "agent.npz")
    (tmp_path / "config.toml").write_text(format_config(agent.config))
    for other in (Agent.load(tmp_path / "agent.npz"), Agent(config=tmp_path / "config.toml")):
        assert {key: repr(value) for key, value in other.env.unwrapped.keywords.items()} == {
            key: repr(value) for key, value in ENV_KWARGS.items()
        }


def test_none_that_overrides_a_preset_is_written(tmp_path):
    (tmp_path / "config.toml").write_text(format_config(create_config(preset="thesis", neuron_count=None)))
    assert create_config(tmp_path / "config.toml").neuron_count is None


def test_numpy_values_are_valid():
    config = create_config(seed=np.int64(3), actor_rate=np.float32(0.5), observation_scale=np.ones(2))
    assert repr((config.seed, config.actor_rate, config.observation_scale)) == "(3, 0.5, [1.0, 1.0])"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("FALSE", False), ("True", True), ("None", None), (".5", 0.5), ("-.5e1", -5.0), ("5.", 5.0), ("3", 3)],
        *[("Inf", np.inf), ("(1, 2)", (1, 2)), ("[.5, True]", [0.5, True]), ("{1: 2}", {1: 2})],
        *[("8x8", "8x8"), ("rgb_array", "rgb_array"), ("'no'", "no"), ("maps/a.xml", "maps/a.xml")],
    ],
)
def test_typed_values_have_their_type(text, expected):
    assert repr(parse_literal(text)) == repr(expected)


@pytest.mark.parametrize("assignment", ["a=no", "a=OFF", "a=1,5", "a=007", "a=[1,", "a=", "a=5%", "a", "b=2"])
def test_ambiguous_assignments_are_refused(assignment):
    with pytest.raises(ValueError, match=r"ambiguous|KEY=VALUE"):
        parse_assignments(["b=1", assignment])


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Keyword-v0", {"env_kwargs": {"function": print}}, "env_kwargs.*cannot be stored"),
        (SamplingEnv, {"env_kwargs": {"length": 3}}, "no effect on an instance or a factory"),
        (gym.make("Pendulum-v1"), {"env_kwargs": {"g": 3}}, "no effect on an instance or a factory"),
        (SamplingEnv, {"env_id": "CartPole-v1"}, "no effect if env is given"),
        ("CartPole-v1", {"pointer_size": 64}, "pointer_size=64 has no effect with encoder='auto'"),
        ("CartPole-v1", {"encoder": "one-hot", "neuron_count": 9}, "no effect with encoder='one-hot'"),
        ("CartPole-v1", {"preset": "thesis", "centering": 0.1}, "no effect with rule='thesis'"),
        ("CartPole-v1", {"regressor_samples": 9}, "no effect with observation='state'"),
        ("CartPole-v1", {"observation_scale": [1], "calibration_steps": 9}, "no effect with observation_scale="),
        ("CartPole-v1", {"observation": "pixels", "regressor_epochs": 9}, "no effect with regressor_variant='moments'"),
        ("CartPole-v1", {"model": "random", "compile_environment": True}, "no effect with model='random'"),
    ],
)
def test_setting_that_would_be_ignored_is_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        Agent(env, **settings)


@pytest.mark.parametrize(
    ("env_id", "stored", "changes"),
    [
        (
            "CartPole-v1",
            {"neuron_count": 48},
            {"observation_scale": [1.0], "calibration_steps": 9, "neuron_type": "LIFRate", "step_duration": 0.1},
        ),
        ("CartPole-v1", {"neuron_count": 48, "observation_scale": [2.0]}, {"observation_scale": None}),
        (
            PONG,
            {"model": "stqn", "grid_size": 8, "update_distance": 30, "current_distance": 40},
            {"current_distance": 30, "update_distance": 40, "phase_decay": 0, "inverse_temperature": 3},
        ),
    ],
)
def test_loading_refuses_each_setting_of_the_encoding(tmp_path, env_id, stored, changes):
    Agent(env_id, **stored).save(tmp_path / "agent.npz")
    for name, value in changes.items():
        with pytest.raises(ValueError, match=f"trained with {name}="):
            Agent.load(tmp_path / "agent.npz", **{name: value})
