import numpy as np
import pytest

import nengo_rl
from nengo_rl import figures
from nengo_rl.hippocampus.place_cells import create_grid


def get_values(axes):
    return np.asarray(axes.collections[0].get_array())


@pytest.mark.parametrize("encoder_type", [nengo_rl.SSPEncoder, nengo_rl.GridCellEncoder])
def test_encoder_maps(encoder_type):
    encoder = encoder_type(3, neuron_count=400, seed=0)
    similarities = get_values(figures.plot_similarity_map(encoder, variables=(2, 0)))
    assert similarities[30, 30] == pytest.approx(1) == similarities.max()
    rates = get_values(figures.plot_firing_field(encoder, 5, variables=(2, 0), extent=30))
    assert rates.max() > 0
    np.testing.assert_allclose(rates[40], encoder.compute_rates([[10, 0, x] for x in range(-30, 31)])[:, 5], atol=0.5)


def test_value_and_policy_maps_show_a_balancing_agent():
    agent = nengo_rl.Agent("CartPole-v1")
    agent.train(8000)
    values, actions = (
        get_values(plot(agent, variables=(2, 3))) for plot in (figures.plot_value_map, figures.plot_policy_map)
    )
    assert values[30, 30] > max(values[0, 0], values[-1, -1])
    assert (actions[18, 18], actions[42, 42]) == (0, 1)


def test_successor_field_has_x_across():
    successors = np.zeros((16, 16))
    successors[0, 12] = 1  # The cell at x = 3.5, y = 0.5.
    assert np.argwhere(
        get_values(figures.plot_successor_field(successors, create_grid(4, 4), (0, 0))) == 1
    ).tolist() == [[0, 3]]


def test_spike_figures_have_one_point_per_spike():
    times, spikes = np.array([0.025, 0.05, 0.075]), np.array([[0, 40], [0, 0], [40, 0]])
    assert figures.plot_spike_raster(times, spikes).lines[0].get_xydata().tolist() == [[0.025, 1], [0.075, 0]]
    axes = figures.plot_phase_precession(
        times, spikes, np.tile([10, 0, 2, 0], (3, 1)), np.array([[4, 0], [15, 0]]), theta_period=0.1
    )
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[-5, 45], [6, 225]])


def test_successor_column_is_the_firing_field():
    successors = np.zeros((16, 16))
    successors[12, 0] = 1
    axes = figures.plot_successor_field(successors, create_grid(4, 4) * [1, 2], (0, 0), part="column")
    assert np.argwhere(get_values(axes) == 1).tolist() == [[0, 3]]
    assert axes.get_ylim() == (0, 8)
    axes = figures.plot_successor_field(successors, create_grid(16, 16, 1), 0, part="column", labels=["x (m)"])
    assert (axes.get_xlabel(), np.flatnonzero(axes.lines[0].get_ydata()).tolist()) == ("x (m)", [12])


def test_recorded_rate_map_and_maps_of_the_agent_are_in_the_units_of_the_task():
    settings = {"encoder": "place", "grid_size": 8, "current_distance": 40, "env_kwargs": {"length_unit": "cm"}}
    with nengo_rl.Agent("nengo_rl/WaterMaze-v0", **settings) as agent:
        recording = agent.record("encoder.neurons", 10)
        cell = int(recording.get_rows("encoder.neurons").sum(axis=0).argmax())
        center = agent.network.encoder.centers[cell]
        field, value = figures.plot_firing_field(agent, cell), figures.plot_value_map(agent)
    rate_map, paths = figures.plot_rate_map(recording, "encoder.neurons", cell), figures.plot_trajectories(recording)
    for axes in (field, value, rate_map, paths):
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("x (cm)", "y (cm)")
    for axes in (field, rate_map):
        corners = np.asarray(axes.collections[0].get_coordinates())
        positions = (corners[1:, 1:] + corners[:-1, :-1]) / 2
        assert 20 < np.linalg.norm(positions[get_values(axes) > 0] - center, axis=1).max() < 48
    np.testing.assert_array_equal(paths.lines[3].get_xydata(), recording["observation"][3])


@pytest.fixture
def small_recording():
    """Episodes of 4 and 3 rows, with one variable and one neuron."""
    channels = {"observation": {"kind": "observation", "period": 0.5}, "cell": {"kind": "spike_counts", "period": 0.5}}
    metadata = {"step_duration": 0.5, "observation_labels": ["$x$"], "channels": channels}
    arrays = {"observation": np.c_[[0.0, 0, 3, 3, 0, 3, 3]], "cell": np.c_[[1, 2, 4, 8, 3, 0, 2]]}
    episodes = np.array([(1, 3), (2, 2)], [("number", int), ("length", int)])
    return nengo_rl.Recording(metadata, episodes, arrays, np.array([[0, 0], [4, 4]]))


def test_rate_map_divides_spikes_by_occupancy(small_recording):
    rates, occupancy, (centers,) = figures.compute_rate_map(small_recording, "cell", 0, bin_count=3)
    np.testing.assert_array_equal([rates, occupancy, centers], [[4, np.nan, 7], [3, 0, 4], [0.5, 1.5, 2.5]])
    axes = figures.plot_rate_map(small_recording, "cell", 0, bin_count=2, episodes=[1])
    assert axes.lines[0].get_ydata().tolist() == [6, 2]
    assert figures.plot_trajectories(small_recording, episodes=1).lines[0].get_ydata().tolist() == [0, 3, 3]


def test_event_average_does_not_cross_episodes(small_recording):
    events = [[2], [True, False, False]]
    average = figures.compute_event_average(small_recording, "cell", events, window=(-1, 3))
    np.testing.assert_array_equal(average.event_count, [1, 2, 2, 1, 0])
    np.testing.assert_array_equal(average.mean, [4, 7, 8, 4, np.nan])
    np.testing.assert_array_equal(average.standard_error, [np.nan, 1, 8, np.nan, np.nan])
    axes = figures.plot_event_average(small_recording, "observation", [[], [1]], window=(-1, 0), step_duration=0.25)
    assert axes.lines[0].get_xydata().tolist() == [[-0.25, 0], [0, 3]]
    with pytest.raises(ValueError, match="no event"):
        figures.compute_event_average(small_recording, "cell", [[], []])
