"""LIF neurons whose input weights learn."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, ClassVar, Self, Unpack

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from nengo_rl.actor_critic.base import connect_pairs
from nengo_rl.actor_critic.plastic_network import PlasticActorCritic, create_plastic_connection, get_signal_input
from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.encoders.base import Encoder, EncoderOptions
from nengo_rl.encoders.direct import expand_symbols
from nengo_rl.envs.spec import ControllerSpec
from nengo_rl.settings import get_parameters

HEAD_NAMES = ("critic", "actor")
MAX_INPUT_SCORE = 10.0
INITIAL_WEIGHT_NORM = 0.3
DRIVE_RANGE = 2.0  # Standard deviations from the threshold to `max_rate`.
SLOPE_OFFSET = 0.5  # The LIF rate's slope is infinite at the threshold, so it is taken at a current this much higher.
MIN_VARIANCE = 1e-8
DEFAULT_OPTIONS: EncoderOptions = {"neuron_count": 512, "sparsity": 0.5, "max_rate": 160.0, "calibration_steps": 10**9}


def create_features(x: Array, symbol_counts: tuple[int, ...]) -> Arrays:
    """Output (continuous variables within MAX_INPUT_SCORE, one-hot symbols, 1)."""
    continuous, symbols = expand_symbols(x, symbol_counts)
    return {"output": jnp.concatenate([jnp.clip(continuous, -MAX_INPUT_SCORE, MAX_INPUT_SCORE), *symbols, jnp.ones(1)])}


def standardize_currents(x: Array) -> Arrays:
    """drive = (c - mean(c)) / std(c), over the weighted inputs c of each head's neurons."""
    currents = x.reshape(len(HEAD_NAMES), -1)
    centered = currents - currents.mean(axis=1, keepdims=True)
    return {"output": (centered / jnp.sqrt((centered**2).mean(axis=1, keepdims=True) + MIN_VARIANCE)).ravel()}


def compute_input_gradient(x: Array, gain: Array, intercept: Array, time_constants: tuple[float, ...]) -> Arrays:
    """Turn the gradient with respect to the rates r into that with respect to the weighted inputs c.

    x = [*c, *r, *gradient], with r in Hz. A neuron that did not spike has the slope 0. Otherwise, with
    J = gain (drive - intercept) + SLOPE_OFFSET, its slope is that of 1 / (tau_ref + tau_rc ln(1 + 1 / J)),
    or of J if there are no `time_constants`.
    """
    currents, rates, gradient = x.reshape(3, -1)
    drive, transpose = jax.vjp(lambda currents: standardize_currents(currents)["output"], currents)
    slope = gain
    if time_constants:
        (tau_rc, tau_ref), excess = time_constants, jnp.maximum(gain * (drive - intercept), 0) + SLOPE_OFFSET
        slope *= tau_rc / (excess * (excess + 1) * (tau_ref + tau_rc * jnp.log(1 + 1 / excess)) ** 2)
    return {"output": transpose(jnp.where(rates > 0, slope * gradient, 0))[0]}


class PlasticEncoder(Encoder):
    """Neurons with plastic input weights, which a `PlasticActorCritic` reads and trains.

    The first half of the neurons serves the critic, and the second half the actor. The arguments are
    those of `Encoder`, with the defaults in DEFAULT_OPTIONS.

    Attributes:
        features: Node with the scaled continuous variables, the one-hot symbols and a constant.
        currents: Node with each neuron's weighted input, before the standardization within its half.
        input_connections: The critic's and the actor's connection from `features`, with a `ThreeFactorTrace`.
    """

    default_label = "Plastic encoder"
    is_fixed = False
    parts = (PlasticActorCritic,)
    ignored_settings = ("rule", "centering")
    setting_defaults: ClassVar[Mapping[str, Any]] = {**DEFAULT_OPTIONS} | {
        name: get_parameters(PlasticActorCritic)[name].default
        for name in ("critic_rate", "actor_rate", "discount", "critic_trace_decay", "actor_trace_decay")
    }

    def __init__(self, dimensions: int, *, step_duration: float = 0.05, **options: Unpack[EncoderOptions]) -> None:
        given: Any = {name: value for name, value in options.items() if value is not None}
        super().__init__(dimensions, **DEFAULT_OPTIONS | given)
        if self.neuron_count % 2 or self.neuron_count < 4:
            raise ValueError(
                f"neuron_count must be even and at least 4 for the plastic encoder, got {self.neuron_count}"
            )
        feature_count, head_size = dimensions + sum(self.symbol_counts) + 1, self.neuron_count // 2
        check_limit("neuron_count times the number of inputs", self.neuron_count * feature_count, MAX_MATRIX_SIZE)
        self.step_duration, self.head_slices = step_duration, (slice(0, head_size), slice(head_size, self.neuron_count))
        kernel_options = {"symbol_counts": self.symbol_counts}
        process = KernelProcess(create_features, self.input_size, feature_count, options=kernel_options)
        self.features = self.add_stage(process, self.scaled, "features")
        weights = self.rng.normal(0, INITIAL_WEIGHT_NORM / np.sqrt(feature_count), (self.neuron_count, feature_count))
        with self:
            self.currents = nengo.Node(size_in=self.neuron_count, label="currents")
            self.input_connections = [
                create_plastic_connection(self.features, self.currents[head], weights[head], step_duration)
                for head in self.head_slices
            ]
        process = KernelProcess(standardize_currents, self.neuron_count, self.neuron_count)
        self._intercept = NormalDist().inv_cdf(1 - self.sparsity)
        self.add_population(
            self.add_stage(process, self.currents, "drive"), self._intercept, self._intercept + DRIVE_RANGE
        )

    @classmethod
    def from_spec(cls, spec: ControllerSpec, **options: Any) -> Self:
        return super().from_spec(spec, step_duration=spec.step_duration, **options)

    def connect_gradient(self, rates: nengo.Node, gradient: nengo.Node) -> None:
        """Send the rules their learning signals, from Nodes with each neuron's rate and the gradient by that rate."""
        neuron_type = self.neuron_type
        is_lif = isinstance(neuron_type, nengo.LIFRate)
        process = KernelProcess(
            compute_input_gradient,
            3 * self.neuron_count,
            self.neuron_count,
            constants={"gain": self.ensemble.gain[0], "intercept": self._intercept},
            options={"time_constants": (neuron_type.tau_rc, neuron_type.tau_ref) if is_lif else ()},
            step_duration=self.step_duration,
        )
        signal = nengo.Node(process, label="learning signal")
        size, sources = self.neuron_count, (self.currents, rates, gradient)
        connect_pairs((source, signal[index * size : (index + 1) * size]) for index, source in enumerate(sources))
        connect_pairs(
            zip((signal[head] for head in self.head_slices), map(get_signal_input, self.input_connections), strict=True)
        )

    def compute_drive(self, scaled: ArrayLike, state: Mapping[str, NDArray] | None) -> NDArray:
        weights = [
            state[f"{name}_input_weights"] if state else connection.transform.init
            for name, connection in zip(HEAD_NAMES, self.input_connections, strict=True)
        ]
        return self._drive.output.evaluate(self.evaluate_stage(self.features, scaled) @ np.vstack(weights).T)
