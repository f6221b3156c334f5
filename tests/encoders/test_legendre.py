import hypothesis
import nengo
import numpy as np
import pytest
import scipy.signal
from hypothesis import strategies
from numpy.polynomial import legendre

import nengo_rl
from nengo_rl.encoders.legendre import compute_transition

from helpers import add_sequence, compute_relative_error, mark_extra, simulate

STEP_DURATION = 0.05


def create_system(window, order):
    """Return A and B of Voelker et al. (2019), Equation 2."""
    dynamics = [[(2 * i + 1) * (-1 if i < j else (-1) ** (i - j + 1)) for j in range(order)] for i in range(order)]
    return np.array(dynamics) / window, np.array([[(2 * i + 1) * (-1) ** i] for i in range(order)]) / window


def wire_memory(inputs, resets=(0,), **options):
    with nengo.Network(seed=0) as network:
        memory = nengo_rl.LegendreMemory(inputs.shape[1], **options)
        nengo.Connection(add_sequence(inputs, STEP_DURATION), memory.input, synapse=None)
        nengo.Connection(add_sequence(np.c_[list(resets)], STEP_DURATION), memory.reset, synapse=None)
        nengo.Probe(memory.output)
    return network, memory


def run_memory(inputs, simulator_type=nengo_rl.Simulator, period=1, **options):
    """Return the coefficients as (steps, windows, order, variables)."""
    network, memory = wire_memory(inputs, **options)
    (output,) = simulate(network, len(inputs) * period, simulator_type, dt=STEP_DURATION / period)
    return output[period - 1 :: period].reshape(-1, *memory.shape)


@hypothesis.given(strategies.floats(1, 1000), strategies.integers(1, 12))
def test_transition_is_the_zero_order_hold_discretization(window, order):
    expected, input_weights, *_ = scipy.signal.cont2discrete((*create_system(window, order), np.eye(order), 0), 1)
    transition = compute_transition(window, order)
    np.testing.assert_allclose(transition, expected, atol=1e-9)
    np.testing.assert_allclose((np.eye(order) - transition)[:, :1], input_weights, atol=1e-9)


@pytest.mark.parametrize(
    ("simulator_type", "period"), [(nengo_rl.Simulator, 1), (nengo_rl.Simulator, 5), (nengo.Simulator, 1)]
)
def test_coefficients_are_those_of_the_continuous_system(simulator_type, period):
    inputs = np.random.default_rng(0).normal(size=(40, 2))
    actual = run_memory(inputs, simulator_type, period, windows=(4, 30), order=3)
    for index, window in enumerate((4, 30)):
        for variable in range(2):
            system = (*create_system(window, 3), np.eye(3), np.zeros((3, 1)))
            expected = scipy.signal.lsim(system, np.append(inputs[:, variable], 0), np.arange(41), interp=False)[1]
            np.testing.assert_allclose(actual[:, index, :, variable], expected[1:], atol=1e-5)


@pytest.mark.parametrize(
    ("is_spiking", "simulator_type", "period", "tolerance"),
    [
        (False, nengo_rl.Simulator, 1, 0.02),
        (True, nengo_rl.Simulator, 1, 0.1),
        (True, nengo_rl.Simulator, 10, 0.1),
        (True, nengo.Simulator, 1, 0.1),
    ],
)
def test_memory_reconstructs_a_delayed_input(is_spiking, simulator_type, period, tolerance):
    steps, window = np.arange(200), 20
    inputs = np.c_[np.sin(steps / 5) * 0.8, np.cos(steps / 9) * 30]
    options = {"windows": (window,), "order": 6, "is_spiking": is_spiking, "radius": (1, 40)}
    coefficients = run_memory(inputs, simulator_type, period, **options)[:, 0]
    for delay in (2, 10, 17):
        decoded = legendre.legval(2 * (delay + 0.5) / window - 1, coefficients.transpose(1, 2, 0))
        for actual, expected in zip(decoded, inputs.T, strict=True):
            assert compute_relative_error(actual[50:], expected[50 - delay : -delay]) < tolerance


@pytest.mark.parametrize("is_spiking", [False, True])
def test_reset_replaces_the_history_by_the_input(is_spiking):
    inputs = np.random.default_rng(0).uniform(-1, 1, (10, 1))
    coefficients = run_memory(inputs, resets=np.arange(10) == 6, windows=(8,), order=3, is_spiking=is_spiking)
    np.testing.assert_allclose(coefficients[6].ravel(), [inputs[6, 0], 0, 0], atol=1e-6)
    assert np.abs(coefficients[[5, 7], 0, 1:]).min() > 1e-3


@mark_extra("nengo_dl")
@pytest.mark.parametrize(("is_spiking", "tolerance"), [(False, 1e-5), (True, 0.05)])
def test_nengo_dl_agrees(is_spiking, tolerance):
    inputs = np.random.default_rng(0).uniform(-1, 1, (20, 1))
    actual = run_memory(inputs, nengo_rl.import_nengo_dl().Simulator, is_spiking=is_spiking)
    assert compute_relative_error(actual, run_memory(inputs, nengo.Simulator)) < tolerance


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windows": ()}, "The number of windows must be between 1"),
        ({"windows": (4, float("nan"))}, "The length of a window must be between 1"),
        ({"order": 0}, "order must be between 1"),
        ({"dimensions": 10**6}, "The number of memory coefficients"),
        ({"dimensions": 1000, "is_spiking": True}, "The number of memory neurons"),
        ({"radius": 0}, "radius must be positive"),
        ({"radius": (1, 2, 3)}, "radius must be 1 or 2 finite values"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        nengo_rl.LegendreMemory(**{"dimensions": 2} | options)
