import itertools

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import nengo_rl
from nengo_rl.envs.actions import ActionAdapter
from nengo_rl.envs.observations import EnvironmentOutputError, ObservationAdapter

from environments import SamplingEnv
from helpers import mark_extra


def train_briefly(observation_space=None, action_space=None, **settings):
    settings |= {} if settings.get("encoder") == "one-hot" else {"neuron_count": 400}
    agent = nengo_rl.Agent(SamplingEnv(observation_space, action_space, length=50, end=(True, False)), **settings)
    agent.train(300)
    return agent


def count_distinct_codes(agent, observations):
    """Return the number of distinct firing patterns that `observations` evoke."""
    driver, encoder = agent.network.environment.driver, agent.network.encoder
    rows = []
    for observation in observations:
        driver.set_output(observation)
        rows.append(np.array(driver.output[: driver.observations.size], float))
        if encoder.dimensions:
            rows[-1][: encoder.dimensions] -= agent.state["observation_mean"]
            rows[-1][: encoder.dimensions] /= agent.state["observation_scale"]
    rates = encoder.compute_rates(rows)
    assert np.isfinite(rates).all()
    return len(np.unique(rates.round(), axis=0))


@pytest.mark.parametrize("encoder", ["grid", "ssp", "raw", "one-hot"])
def test_discrete_spaces_with_offsets(encoder):
    agent = train_briefly(spaces.Discrete(4, start=5), spaces.Discrete(3, start=-1), encoder=encoder)
    assert set(agent.env.actions) == {-1, 0, 1}
    assert count_distinct_codes(agent, range(5, 9)) == 4


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integer_observations_over_their_full_range(dtype):
    limits = np.iinfo(dtype)
    agent = train_briefly(spaces.Box(limits.min, limits.max, (1,), dtype))
    assert count_distinct_codes(agent, np.arange(limits.min, limits.max + 1).astype(dtype)[:, None]) == 256


@pytest.mark.parametrize(
    "action_space",
    [
        spaces.Box(np.float32([[0.1, -7]]), np.float32([[0.3, -2]])),
        spaces.Box(2, 9, (2,), np.int16),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 7]]),
        spaces.MultiBinary(3),
    ],
    ids=str,
)
def test_every_action_is_in_its_space(action_space):
    agent = train_briefly(action_space=action_space)
    assert all(action_space.contains(action) for action in [*agent.env.actions, agent.predict(0)])
    assert np.ptp(agent.env.actions, axis=0).all()


@given(
    low=st.floats(-1e6, 1e6, width=32), width=st.floats(0, 1e6), value=st.floats(-1, 1) | st.sampled_from([-1.0, 1.0])
)
def test_rescaled_actions_respect_any_bounds(low, width, value):
    space = spaces.Box(np.float32([low]), np.float32([low + width]))
    assert space.contains(ActionAdapter(space).read_action([value]))


def test_nested_observations_train_and_key_order_has_no_effect():
    parts = {
        "image": spaces.Box(0, 255, (2, 3), np.uint8),
        "pair": spaces.Tuple(
            [spaces.MultiBinary((2, 2)), spaces.Dict(level=spaces.MultiDiscrete([3, 4], start=[1, 2]))]
        ),
        "speed": spaces.Box(-np.finfo(np.float32).max / 1e9, np.inf, ()),
    }
    observation, vectors = spaces.Dict(parts, seed=0).sample(), []
    for keys in itertools.permutations(parts):
        adapter = ObservationAdapter(spaces.Dict([(key, parts[key]) for key in keys]))
        vectors.append(adapter.flatten({key: observation[key] for key in reversed(keys)}))
    assert all(vector == vectors[0] for vector in vectors)
    assert (adapter.dimensions, adapter.symbol_counts) == (7, (2, 2, 2, 2, 3, 4))
    assert np.abs(train_briefly(spaces.Dict(parts)).state["weights"]).max() > 0


@pytest.mark.parametrize(
    ("observation", "message"),
    [({"a": 7}, "not in its discrete space"), ({"a": 0.5}, "not in"), ({}, "missing key 'a'"), ({"a": "x"}, "")],
)
def test_invalid_observation_names_its_key(observation, message):
    with pytest.raises(EnvironmentOutputError, match=rf"observation\['a'\].*{message}"):
        ObservationAdapter(spaces.Dict(a=spaces.Discrete(3))).flatten(observation)


@pytest.mark.parametrize(
    ("observation_space", "action_space", "message"),
    [
        (None, spaces.Box(-np.inf, 1, (2,)), "action_space.*unbounded.*TransformAction"),
        (None, spaces.Dict(a=spaces.Discrete(2)), "action_space.*not supported.*TransformAction"),
        (spaces.Dict(mission=spaces.Text(5)), None, r"observation\['mission'\] is a Text.*FilterObservation"),
        (
            spaces.Tuple([spaces.Graph(spaces.Discrete(2), None)]),
            None,
            r"observation\[0\] is a Graph.*TransformObservation",
        ),
        (spaces.Box(0, 1, (1000, 1000)), None, "limit of 50,000, got 1,000,000"),
    ],
)
def test_unsupported_spaces_fail_at_construction(observation_space, action_space, message):
    with pytest.raises(ValueError, match=message):
        nengo_rl.Agent(SamplingEnv(observation_space, action_space))


@mark_extra("minigrid")
def test_minigrid_is_solved_from_position_and_direction():
    agent = nengo_rl.Agent("MiniGrid-Empty-8x8-v0", reward_threshold=0.9, stop_when_solved=True)
    agent.train(20_000)
    assert agent.solved_at_step is not None
