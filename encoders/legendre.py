"""The Legendre memory (Voelker et al., 2019): a signal's recent past as coefficients of Legendre polynomials."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import nengo
import numpy as np
import scipy.linalg
from jax import Array
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends import ExactLIF, KernelProcess
from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.limits import MAX_NEURON_COUNT, check_limit
from nengo_rl.backends.seeds import resolve_seed
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.backends.windows import WindowMean
from nengo_rl.encoders.scaling import broadcast_parameter

DEFAULT_WINDOWS, DEFAULT_ORDER = (4.0, 16.0, 64.0), 6
MAX_WINDOW, MAX_WINDOW_COUNT, MAX_ORDER, MAX_COEFFICIENT_COUNT = 1e5, 16, 64, 100_000
NEURONS_PER_COEFFICIENT = 100
MAX_RATES = (200.0, 400.0)  # Hz
DECODER_REGULARIZATION = 0.01  # A larger value shrinks the decoded coefficients on every step, which is a leak.


def compute_transition(window: float, order: int) -> NDArray:
    """Return exp(A / window), the exact step of `window dm/dt = A m + B u` for an input u that is held.

    A_ij = (2 i + 1) (-1 if i < j, else (-1)^(i - j + 1)), and B is the negated first column of A.
    """
    rows, columns = np.indices((order, order))
    return scipy.linalg.expm(np.where(rows < columns, -1, (-1.0) ** (rows - columns + 1)) * (2 * rows + 1) / window)


def update_coefficients(x: Array, transitions: Array) -> Arrays:
    """m = s + transition (m_previous - s), or s on a reset, for x = [*u, reset, *m_previous].

    s = (u, 0, ..., 0) is the steady state for the input u. `transitions` is (windows, order, order).
    """
    window_count, order, _ = transitions.shape
    size = (x.size - 1) // (1 + window_count * order)
    steady_state = jnp.eye(order, 1) * x[:size]
    deviation = jnp.where(x[size] > 0, 0, x[size + 1 :].reshape(window_count, order, size) - steady_state)
    return {"output": (steady_state + (transitions[..., None] * deviation[:, None]).sum(axis=2)).ravel()}


def encode_coefficients(x: Array, encoders: Array) -> Arrays:
    """drive = encoder coefficient, with one row of `encoders` for the neurons of each coefficient."""
    return {"output": (x[:, None] * encoders).ravel()}


def decode_coefficients(x: Array, decoders: Array) -> Arrays:
    """coefficient = decoders . rates, over the neurons of each coefficient; the rates are in Hz."""
    return {"output": (x.reshape(decoders.shape) * decoders).sum(axis=1)}


class LegendreMemory(SteppedNetwork):
    """Holds the last steps of each input variable, in windows of several lengths.

    With the coefficients `m` of one window and variable, the input `k` steps ago was about
    `sum(m[i] * P_i(2 * (k + 0.5) / window - 1))`, where `P_i` is the Legendre polynomial of degree `i`.

    Args:
        dimensions: Number of input variables.
        windows: The length of each window, in steps.
        order: Coefficients per window and variable. More of them resolve faster changes.
        is_spiking: Pass the coefficients from one step to the next through the spikes of 100 LIF
            neurons each. Otherwise the memory is an exact linear filter.
        radius: The largest magnitude that the neurons represent: one value, or one per variable.
        step_duration: Seconds per step. The inputs are read on its first time step.

    Attributes:
        input: Node that receives the variables.
        reset: Input. If it is positive, the history is replaced by the current value of `input`.
        output: Node with the coefficients, which include the current input, flattened from `shape`.
        shape: (windows, order, dimensions).
        ensemble: The population of the spiking form, ordered as `output`; `neurons` is its `Neurons` object.
    """

    def __init__(
        self,
        dimensions: int,
        *,
        windows: Sequence[float] = DEFAULT_WINDOWS,
        order: int = DEFAULT_ORDER,
        is_spiking: bool = False,
        radius: ArrayLike = 1.0,
        step_duration: float = 0.05,
        seed: int | None = None,
        label: str = "Legendre memory",
    ) -> None:
        check_limit("The number of windows", len(windows), MAX_WINDOW_COUNT)
        for window in windows:
            check_limit("The length of a window", window, MAX_WINDOW)
        check_limit("order", order, MAX_ORDER)
        size = len(windows) * order * dimensions
        check_limit("The number of memory coefficients", size, MAX_COEFFICIENT_COUNT)
        radii = broadcast_parameter("radius", radius, dimensions)
        if np.any(radii <= 0):
            raise ValueError(f"radius must be positive, got {radius!r}")
        super().__init__(label, resolve_seed(seed))
        self.shape, self.step_duration = (len(windows), order, dimensions), step_duration
        constants = {"transitions": np.array([compute_transition(window, order) for window in windows])}
        process = KernelProcess(
            update_coefficients, dimensions + 1 + size, size, constants=constants, step_duration=step_duration, phase=0
        )
        with self:
            self.input = nengo.Node(size_in=dimensions, label="input")
            self.reset = nengo.Node(size_in=1, label="reset")
            self.output = nengo.Node(process, label="coefficients")
            nengo.Connection(self.input, self.output[:dimensions], synapse=None)
            nengo.Connection(self.reset, self.output[dimensions], synapse=None)
            stored = self._add_population(np.broadcast_to(radii, self.shape).ravel()) if is_spiking else self.output
            # Lowpass(0) is a delay of one time step.
            nengo.Connection(stored, self.output[dimensions + 1 :], synapse=nengo.Lowpass(0))

    def _add_population(self, radii: NDArray) -> nengo.Node:
        """Add neurons that represent `output`, and return the Node that decodes it from one step's spikes."""
        neuron_count, neuron_type = radii.size * NEURONS_PER_COEFFICIENT, ExactLIF()
        check_limit("The number of memory neurons", neuron_count, MAX_NEURON_COUNT)
        # Each neuron has a twin with the opposite encoder, so that a coefficient of 0 decodes as 0.
        pair_count = NEURONS_PER_COEFFICIENT // 2
        max_rates = np.random.RandomState(self.seed).uniform(*MAX_RATES, pair_count)
        gain, bias = neuron_type.gain_bias(max_rates.repeat(2), np.linspace(-1, 0.9, pair_count).repeat(2))
        encoders, points = np.tile([1.0, -1.0], pair_count), np.linspace(-1, 1, 501)[:, None]
        solver = nengo.solvers.LstsqL2(reg=DECODER_REGULARIZATION)
        decoders = solver(neuron_type.rates(points * encoders, gain, bias), points)[0][:, 0]
        self.ensemble = nengo.Ensemble(
            neuron_count,
            1,
            encoders=np.ones((neuron_count, 1)),
            gain=np.tile(gain, radii.size),
            bias=np.tile(bias, radii.size),
            neuron_type=neuron_type,
            n_eval_points=750,
            seed=self.seed,
            label="cells",
        )
        self.neurons = self.ensemble.neurons
        constants = {"encoders": encoders / radii[:, None]}
        drive = nengo.Node(KernelProcess(encode_coefficients, radii.size, neuron_count, constants=constants))
        rates = nengo.Node(WindowMean(neuron_count, self.step_duration), label="rates")
        constants = {"decoders": decoders * radii[:, None]}
        decoded = nengo.Node(KernelProcess(decode_coefficients, neuron_count, radii.size, constants=constants))
        drive.label, decoded.label = "drive", "decoded"
        for pre, post in itertools.pairwise((self.output, drive, self.neurons, rates, decoded)):
            nengo.Connection(pre, post, synapse=None)
        return decoded
