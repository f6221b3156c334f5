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
