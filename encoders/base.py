"""What every encoder shares: its input, observation scaling and neural population."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypedDict

import nengo
import numpy as np
from nengo.builder import Model, Signal
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat

from nengo_rl.backends import ExactLIF, KernelProcess
from nengo_rl.backends.kernel import MAX_SEED
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, MAX_NEURON_COUNT, check_limit
from nengo_rl.backends.seeds import resolve_seed
from nengo_rl.encoders.scaling import DEFAULT_CALIBRATION_STEPS, PERSISTENT_STATE, create_scaler
from nengo_rl.settings import declare_setting

if TYPE_CHECKING:
    from nengo_rl.envs.spec import ControllerSpec


def sample_unit_vectors(rng: np.random.RandomState, count: int, size: int) -> NDArray:
    vectors = rng.standard_normal((count, size))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def get_default_sparsity(dimensions: int, symbol_counts: Sequence[int]) -> float:
    """Unrelated discrete states interfere less if each neuron responds to only about two of them."""
    return 0.17 if dimensions else min(max(2 / math.prod(symbol_counts), 0.02), 0.1)


def get_default_neuron_count(dimensions: int, symbol_counts: Sequence[int]) -> int:
    """Return 500 neurons per continuous variable, from 2,000 (4,000 with symbols) to 8,000."""
    return min(max(500 * dimensions, 4000 if symbol_counts else 2000), 8000)


class EncoderOptions(TypedDict, total=False):
    """The keyword arguments of `Encoder`."""

    symbol_counts: Sequence[int]
    neuron_count: int | None
    sparsity: float | None
    max_rate: float
    neuron_type: nengo.neurons.NeuronType | None
    observation_scale: list[float] | None
    observation_offset: ArrayLike
    calibration_steps: int
    seed: int | None
    label: str | None


class Encoder(nengo.Network):
    """Base class of encoders.

    Args:
        dimensions: Number of continuous variables, which come first in `input`.
        symbol_counts: Number of values of each discrete variable. Their indices, from 0, follow
            the continuous variables in `input`.
        neuron_type: The default is `ExactLIF()`.
        observation_offset: Value subtracted before dividing by a given `observation_scale`.

    Attributes:
        input: Node that receives the observation.
        ensemble: The population; `neurons` is its `Neurons` object.
        output: Node with the activity of the neurons, in Hz.
        uses_bounds: Class attribute: the neurons cover the bounds of the observation space, so a controller
            must not center the observations.
        is_fixed: Class attribute: the encoder needs no learning signal from its readout.
    """

    default_label = "Encoder"
    uses_bounds: ClassVar[bool] = False
    is_fixed: ClassVar[bool] = True

    def __init__(
        self,
        dimensions: int,
        *,
        symbol_counts: Sequence[int] = (),
        neuron_count: Annotated[
            int | None,
            declare_setting(
                "Neurons in the encoder; by default 2,000 to 8,000, from the observation space.",
                defines_encoding=True,
                ge=1,
                le=MAX_NEURON_COUNT,
            ),
        ] = None,
        sparsity: Annotated[
            float | None,
            declare_setting(
                "Fraction of the neurons that are active; by default 0.17, or 0.1 to 0.02 for discrete states.",
                defines_encoding=True,
                gt=0,
                lt=1,
            ),
        ] = None,
        max_rate: Annotated[
            float, declare_setting("Firing rate at the largest drive, in Hz.", defines_encoding=True, gt=0, lt=500)
        ] = 300.0,
        neuron_type: nengo.neurons.NeuronType | None = None,
        observation_scale: Annotated[
            list[PositiveFloat] | None,
            declare_setting(
                "Unit of each continuous variable; by default its standard deviation during calibration.",
                defines_encoding=True,
            ),
        ] = None,
        observation_offset: ArrayLike = 0.0,
        calibration_steps: Annotated[
            int,
            declare_setting(
                "Observations over which the scale units are estimated.",
                defines_encoding=True,
                requires={"observation_scale": None},
                ge=2,
                le=10**9,
            ),
        ] = DEFAULT_CALIBRATION_STEPS,
        seed: int | None = None,
        label: str | None = None,
    ) -> None:
        neuron_count = get_default_neuron_count(dimensions, symbol_counts) if neuron_count is None else neuron_count
        check_limit("neuron_count", neuron_count, MAX_NEURON_COUNT)
        check_limit("The number of variables", dimensions + len(symbol_counts), MAX_MATRIX_SIZE)
        sparsity = get_default_sparsity(dimensions, symbol_counts) if sparsity is None else sparsity
        if not 0 < sparsity < 1:
            raise ValueError(f"sparsity must be between 0 and 1, exclusive, got {sparsity}")
        super().__init__(label or self.default_label, resolve_seed(seed))
        self.dimensions, self.symbol_counts = dimensions, tuple(symbol_counts)
        self.neuron_count, self.sparsity, self.max_rate = neuron_count, sparsity, max_rate
        self.neuron_type = neuron_type or ExactLIF()
        # RandomState streams are stable across NumPy versions, which checkpoints rely on.
        self.rng = np.random.RandomState(self.seed)
        self.input_size = dimensions + len(symbol_counts)
        self.scaler = create_scaler(dimensions, observation_scale, observation_offset, calibration_steps)
        with self:
            self.input = nengo.Node(size_in=self.input_size, label="observation")
            self.scaled = nengo.Node(size_in=self.input_size, label="scaled")
            if dimensions:
                scaler = nengo.Node(self.scaler, label="scaling")
                nengo.Connection(self.input[:dimensions], scaler, synapse=None)
                nengo.Connection(scaler, self.scaled[:dimensions], synapse=None)
            if symbol_counts:
                nengo.Connection(self.input[dimensions:], self.scaled[dimensions:], synapse=None)

    @classmethod
    def from_spec(cls, spec: ControllerSpec, **options: Any) -> Self:
        """Return an encoder of the observations of a task. `options` are keyword arguments of the constructor."""
        return cls(spec.dimensions, symbol_counts=spec.symbol_counts, **options)

    def connect_ports(self, ports: Any) -> None:
        """Connect the inputs to those of a `Controller`, or to the outputs of a `GymnasiumNetwork`."""
        nengo.Connection(ports.observation, self.input, synapse=None)

    def add_stage(self, process: KernelProcess, source: nengo.Node, label: str) -> nengo.Node:
        with self:
            node = nengo.Node(process, label=label)
            nengo.Connection(source, node, synapse=None)
        return node

    def add_population(self, drive: nengo.Node, intercept: float, peak: float, encoders: NDArray | None = None) -> None:
        """Add neurons that start to fire at a drive of `intercept` and reach `max_rate` at `peak`.

        `drive` is projected on `encoders` if they are given, and has one value per neuron otherwise.
        """
        (unit_gain,), (unit_bias,) = self.neuron_type.gain_bias(np.array([self.max_rate]), np.zeros(1))
        gain = unit_gain / (peak - intercept)
        self._drive = drive
        with self:
            self.ensemble = nengo.Ensemble(
                self.neuron_count,
                1 if encoders is None else encoders.shape[1],
                encoders=np.ones((self.neuron_count, 1)) if encoders is None else encoders,
                gain=np.full(self.neuron_count, gain),
                bias=np.full(self.neuron_count, unit_bias - gain * intercept),
                neuron_type=self.neuron_type,
                n_eval_points=750,
                seed=self.rng.randint(MAX_SEED),
                label="cells",
            )
            self.neurons = self.ensemble.neurons
            self.output = nengo.Node(size_in=self.neuron_count, label="activity")
            nengo.Connection(drive, self.neurons if encoders is None else self.ensemble, synapse=None)
            nengo.Connection(self.neurons, self.output, synapse=None)
        self._encoders = encoders

    def add_vector_population(self, vector: nengo.Node) -> None:
        """Add neurons with random unit encoders for a Node that outputs a unit vector."""
        size = vector.size_out
        check_limit("neuron_count times the encoded size", self.neuron_count * size, MAX_MATRIX_SIZE)
        similarity = nengo.dists.CosineSimilarity(size)
        intercept, peak = similarity.ppf(np.array([1 - self.sparsity, 1 - self.sparsity * 1e-3]))
        self.add_population(vector, intercept, peak, sample_unit_vectors(self.rng, self.neuron_count, size))

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        """Return the signals that a checkpoint stores, by name."""
        names = PERSISTENT_STATE if self.dimensions else ()
        return {f"observation_{name}": model.sig[self.scaler][name] for name in names}

    def compute_rates(self, scaled: ArrayLike, state: Mapping[str, NDArray] | None = None) -> NDArray:
        """Return the steady firing rates in Hz, one row per row of scaled observations.

        Args:
            state: An agent's learned arrays, for an encoder whose tuning is plastic.
        """
        return self.neuron_type.rates(self.compute_drive(scaled, state), self.ensemble.gain, self.ensemble.bias)

    def compute_drive(self, scaled: ArrayLike, state: Mapping[str, NDArray] | None) -> NDArray:
        drive = self.evaluate_stage(self._drive, scaled)
        return drive if self._encoders is None else drive @ self._encoders.T

    def evaluate_stage(self, node: nengo.Node, scaled: ArrayLike) -> Any:
        """Return the output of a Node made by `add_stage`, for rows of scaled observations."""
        if node is self.scaled:
            return np.array(scaled, float, ndmin=2)
        source = next(connection.pre_obj for connection in self.connections if connection.post_obj is node)
        return node.output.evaluate(self.evaluate_stage(source, scaled))
