"""The circuit's populations. Currents are in units of the spike threshold, and times in seconds."""

from typing import Any

import nengo
import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from nengo_rl.backends.limits import check_limit

SILENCING_WEIGHT = -20.0  # The current of an inhibitory input of 1.
MONITOR_TAU = 0.02  # Of the Nodes that only recordings and views read.

CRITIC_SIZE, VALUE_RADIUS, INITIAL_VALUE = 128, 1.25, 0.6
DOPAMINE_SIZE, DOPAMINE_GAIN, DOPAMINE_TAU = 128, 2.5, 0.008

CELLS_PER_ACTION, MAX_POPULATION_COUNT = 16, 256
ACTOR_TAU_REF, ACTOR_BIAS, ACTOR_BIAS_SPREAD = 0.01, 2.0, 0.4
ACTIVITY_UNIT = 100.0  # Hz
LATERAL_WEIGHT, LATERAL_TAU = -1.7, 0.005
NOISE_RATE, NOISE_TAU = 25.0, 0.1


def spread_rates(count: int, low: float, high: float) -> NDArray:
    """Return `count` rates from `low` to `high` Hz, in the low-discrepancy order of the golden ratio."""
    return low + (high - low) * (np.arange(count) * (5**0.5 - 1) / 2 % 1)


def compute_currents(rates: NDArray) -> NDArray:
    """Return the currents at which `nengo.LIF` neurons fire at `rates`."""
    gain, bias = nengo.LIF().gain_bias(rates, np.zeros(len(rates)))
    return gain + bias


class Population(nengo.Network):
    """A network around one ensemble, with the attributes `ensemble` and `neurons`."""

    def add_ensemble(self, encoders: NDArray, gain: NDArray, bias: NDArray, **options: Any) -> None:
        options = {"neuron_type": nengo.LIF(), "eval_points": np.zeros((1, encoders.shape[1]))} | options
        self.ensemble = nengo.Ensemble(
            *encoders.shape, encoders=encoders, gain=gain, bias=bias, label=f"{self.label} cells", **options
        )
        self.neurons = self.ensemble.neurons

    def add_inhibition(self, synapse: float | None) -> None:
        """Add the input `inhibition`, which silences every neuron while it is 1."""
        self.inhibition = nengo.Node(size_in=1, label="inhibition")
        weights = np.full((self.neurons.size_in, 1), SILENCING_WEIGHT)
        nengo.Connection(self.inhibition, self.neurons, transform=weights, synapse=synapse)


class Critic(Population):
    """LIF neurons that represent the value. Half of them fire more as it rises, and half as it falls.

    Attributes:
        input: The value minus INITIAL_VALUE.
        inhibition: Input: 1 silences the neurons, whose decoded value is then 0.
        output: The decoded value, unfiltered.
        value: The decoded value, filtered for display.
    """

    def __init__(self, seed: int) -> None:
        super().__init__("Critic", seed)
        pair_count = CRITIC_SIZE // 2
        tuning = nengo.LIF().gain_bias(spread_rates(pair_count, 80, 120), np.linspace(-1.2, 0.8, pair_count))
        gain, bias = np.repeat(tuning, 2, axis=1)
        encoders, eval_points = np.tile([[1.0], [-1.0]], (pair_count, 1)), np.linspace(-1, 1, 500)[:, None]
        with self:
            self.add_ensemble(encoders, gain, bias, radius=VALUE_RADIUS, eval_points=eval_points)
            self.add_inhibition(synapse=None)
            self.input, self.output, self.value = (
                nengo.Node(size_in=1, label=label) for label in ("input", "output", "value")
            )
            nengo.Connection(self.input, self.ensemble, synapse=None)
            nengo.Connection(nengo.Node(INITIAL_VALUE, label="initial value"), self.ensemble, synapse=None)
            nengo.Connection(self.ensemble, self.output, solver=nengo.solvers.LstsqL2(reg=0.03), synapse=None)
            nengo.Connection(self.output, self.value, synapse=MONITOR_TAU)


class Dopamine(Population):
    """LIF neurons with tonic rates of 30 to 50 Hz, which all fire more as the TD error rises.

    They differ in sensitivity. The decoders weigh the sensitive neurons against the others, so that both
    the tonic rates and silence decode to 0.

    Attributes:
        input: The TD error, as a value per environment step.
        inhibition: Input: 1 silences the neurons.
        output: The decoded TD error, which is the dopamine signal of the learning rules.
        td_error: That signal, filtered again for display.
    """

    def __init__(self, seed: int) -> None:
        super().__init__("Dopamine", seed)
        tonic_rates = spread_rates(DOPAMINE_SIZE, 30, 50)
        bias = compute_currents(tonic_rates)
        gain = DOPAMINE_GAIN * (bias - 1) * np.linspace(0.01, 2, DOPAMINE_SIZE)
        deviation = 0.25 / DOPAMINE_GAIN
        low_rates, high_rates = nengo.LIF().rates(np.array([-deviation, deviation]), gain, bias)
        # The smallest decoders that map the tonic rates to 0, and their slopes to 1.
        decoders = np.linalg.pinv([tonic_rates, (high_rates - low_rates) / (2 * deviation)])[:, 1]
        with self:
            self.add_ensemble(np.ones((DOPAMINE_SIZE, 1)), gain, bias)
            self.add_inhibition(synapse=0.005)
            self.input, self.output, self.td_error = (
                nengo.Node(size_in=1, label=label) for label in ("input", "output", "TD error")
            )
            nengo.Connection(self.input, self.ensemble, synapse=None)
            nengo.Connection(self.neurons, self.output, transform=decoders[None], synapse=DOPAMINE_TAU)
            nengo.Connection(self.output, self.td_error, synapse=MONITOR_TAU)


class Background(Population):
    """`neuron_count` neurons that fire at random, at NOISE_RATE. The input `inhibition` silences them."""

    def __init__(self, neuron_count: int, seed: int | None) -> None:
        super().__init__("Background", seed)
        ones = np.ones(neuron_count)
        with self:
            neuron_type = nengo.StochasticSpiking(nengo.RectifiedLinear(NOISE_RATE))
            self.add_ensemble(ones[:, None], ones, ones, neuron_type=neuron_type)
            self.add_inhibition(synapse=None)


class Actor(Population):
    """One population of LIF neurons per action. Those of one action variable inhibit each other.

    Args:
        population_counts: Number of populations of each action variable.
        noise_amplitude: Standard deviation of the current from each population's background neurons.

    Attributes:
        input: The drive of each population. Feedforward inhibition subtracts its mean within the variable.
        inhibition: Input: 1 for each population to silence.
        output: The mean spike train of each population, in units of 100 Hz.
        background: The `Background` neurons.
    """

    def __init__(self, population_counts: tuple[int, ...], noise_amplitude: float, seed: int) -> None:
        count = sum(population_counts)
        check_limit("The circuit's number of action populations", count, MAX_POPULATION_COUNT)
        super().__init__("Actor", seed)
        identity = np.eye(count)
        encoders = identity.repeat(CELLS_PER_ACTION, axis=0)
        is_same_variable = scipy.linalg.block_diag(*(np.ones((size, size)) for size in population_counts))
        bias = np.tile(ACTOR_BIAS + ACTOR_BIAS_SPREAD * np.linspace(-1, 1, CELLS_PER_ACTION), count)
        # By Campbell's theorem, spikes at a total rate r through a synapse tau have the variance r / (2 tau).
        noise_weight = noise_amplitude * np.sqrt(2 * NOISE_TAU / (CELLS_PER_ACTION * NOISE_RATE))
        with self:
            self.add_ensemble(encoders, np.ones(len(bias)), bias, neuron_type=nengo.LIF(tau_ref=ACTOR_TAU_REF))
            self.background = Background(len(bias), None)
            self.input, self.inhibition, self.output = (
                nengo.Node(size_in=count, label=label) for label in ("input", "inhibition", "output")
            )
            for pre, post, transform, synapse in (
                (self.background.neurons, self.input, noise_weight * encoders.T, NOISE_TAU),
                (self.input, self.ensemble, identity - is_same_variable / is_same_variable.sum(axis=0), None),
                (self.inhibition, self.ensemble, SILENCING_WEIGHT, None),
                (self.neurons, self.output, encoders.T / (CELLS_PER_ACTION * ACTIVITY_UNIT), None),
                (self.output, self.ensemble, LATERAL_WEIGHT * (is_same_variable - identity), LATERAL_TAU),
            ):
                nengo.Connection(pre, post, transform=transform, synapse=synapse)
