"""Place cells as the encoder of a task with one or two bounded variables."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import gymnasium as gym
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from nengo.builder import Model, Signal
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import check_limit
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.encoders import Encoder
from nengo_rl.envs.driver import IS_TRANSITION
from nengo_rl.envs.observations import MAX_MAGNITUDE, format_path, iterate_leaves
from nengo_rl.envs.spec import ControllerSpec
from nengo_rl.hippocampus.place_cells import MAX_CELL_COUNT, PlaceCells, create_grid
from nengo_rl.hippocampus.populations import connect_unfiltered
from nengo_rl.hippocampus.ramp_cells import DEFAULT_RAMP_NOISE
from nengo_rl.hippocampus.theta import PrecessionSetting, RampNoiseSetting, ThetaPrecession, check_precession
from nengo_rl.settings import declare_setting

SCALED_SIDE = 5.0  # Scale units between the bounds, which is the range of the value and policy maps.
DEFAULT_FIELD_RADIUS, DEFAULT_UPDATE_RADIUS = 2.5, 1.0  # Grid spacings
DISTANCE_TOLERANCE = 1e-4  # Relative. A position on the edge of a field is inside it, however it is rounded.
MIN_VALUES_PER_SPACING = 16  # Distinct float32 positions between neighboring cells.


def get_bounds(space: gym.Space) -> tuple[NDArray, NDArray]:
    """Return the lower and upper bounds of one or two continuous variables, or raise a ValueError."""
    leaves = list(iterate_leaves(space))
    for path, leaf in leaves:
        if not isinstance(leaf, gym.spaces.Box):
            raise ValueError(
                f"The place encoder needs continuous positions, but {format_path('observation', path)} is {leaf}; "
                "use the encoder 'grid' or 'one-hot'"
            )
    low, high = np.hstack([[leaf.low.ravel(), leaf.high.ravel()] for _, leaf in leaves], dtype=float)
    if not 1 <= low.size <= 2:
        raise ValueError(
            f"The place encoder needs 1 or 2 observation variables, got {low.size}; use the encoder 'grid', or select "
            "the position with gymnasium.wrappers.TransformObservation"
        )
    if not np.all((low > -MAX_MAGNITUDE) & (low < high) & (high < MAX_MAGNITUDE)):
        raise ValueError(
            f"The place encoder needs an observation space with finite bounds and low < high, got low={low.tolist()} "
            f"and high={high.tolist()}; declare the arena's bounds in the Box, or use the encoder 'grid'"
        )
    return low, high


def compute_motion(x: Array, previous: Array, has_previous: Array, extent: Array) -> Arrays:
    """Output [*position, *velocity] for x = [*scaled observation, is_transition].

    The position is within +-extent / 2. The velocity is its change since the last step; 0 at an episode's start.
    """
    position = jnp.clip(x[:-1] / SCALED_SIDE, -0.5, 0.5) * extent
    velocity = x[-1] * has_previous * (position - previous)
    return {"output": jnp.concatenate([position, velocity]), "previous": position, "has_previous": jnp.ones(())}


class PlaceCellEncoder(Encoder):
    """`PlaceCells` on a grid between the bounds of the observation, optionally with `ThetaPrecession`.

    Distances are in the unit of the first variable. If the second has another range, the grid and the
    fields are stretched to it. An observation beyond the bounds counts as on them.

    Args:
        observation_space: A space of one or two continuous variables with finite bounds.
        step_duration: Seconds per environment step, which is one theta cycle.

    Attributes:
        is_transition: Input: 0 on the first observation of an episode, else 1. It gates the successor rule.
        place_cells: The `PlaceCells`, whose positions are relative to the middle of the bounds.
        theta: The `ThetaPrecession`, or None. With assigned phases, its current cells are those within half of
            `current_distance`. An emergent phase falls across the whole field.
        neurons: The relays of `theta` if `phase_decay` is above 0, else its LIF cells, or else the place cells.
        centers: The center of each cell, in the units of the observation.
    """

    default_label = "Place encoder"
    ignored_settings = ("neuron_type",)
    uses_bounds = True

    def __init__(
        self,
        observation_space: gym.Space,
        *,
        grid_size: Annotated[
            int, declare_setting("Place cells per variable.", defines_encoding=True, ge=2, le=MAX_CELL_COUNT)
        ] = 20,
        current_distance: Annotated[
            float | None,
            declare_setting(
                "Radius of a place field, in the first variable's unit; by default 2.5 grid spacings.",
                defines_encoding=True,
                gt=0,
            ),
        ] = None,
        update_distance: Annotated[
            float | None,
            declare_setting(
                "Radius of the successor rule's sets, in that unit; by default 1 grid spacing.",
                defines_encoding=True,
                gt=0,
            ),
        ] = None,
        successor_rate: Annotated[
            float, declare_setting("Learning rate of the place cells' successors; 0 switches them off.", ge=0, le=1)
        ] = 0.0,
        successor_discount: Annotated[
            float,
            declare_setting("Discount of the successors, per environment step.", defines_encoding=True, ge=0, lt=1),
        ] = 0.8,
        phase_decay: Annotated[
            float,
            declare_setting(
                "Attenuation of place-cell spikes per quarter theta cycle; 0 switches assigned precession off.",
                defines_encoding=True,
                ge=0,
                le=20,
            ),
        ] = 0.0,
        precession: PrecessionSetting = "assigned",
        ramp_noise: RampNoiseSetting = DEFAULT_RAMP_NOISE,
        step_duration: float = 0.05,
        seed: int | None = None,
        label: str | None = None,
    ) -> None:
        check_precession(precession, ramp_noise)
        low, high = get_bounds(observation_space)
        sides, middle, dimensions = high - low, (low + high) / 2, low.size
        check_limit("grid_size", grid_size, round(MAX_CELL_COUNT ** (1 / dimensions)), low=2)
        if np.any(np.spacing(np.abs(middle).astype(np.float32)) * MIN_VALUES_PER_SPACING > sides / grid_size):
            raise ValueError(
                f"The bounds low={low.tolist()} and high={high.tolist()} are too far from 0 to resolve "
                f"grid_size={grid_size} cells in float32; subtract the offset from the observation"
            )
        super().__init__(
            dimensions,
            neuron_count=grid_size**dimensions,
            observation_scale=(sides / SCALED_SIDE).tolist(),
            observation_offset=middle,
            seed=seed,
            label=label,
        )
        extent = float(sides[0])
        if current_distance is None:
            current_distance = min(DEFAULT_FIELD_RADIUS / grid_size, 0.5) * extent
        if update_distance is None:
            update_distance = DEFAULT_UPDATE_RADIUS / grid_size * extent
        current_distance, update_distance = (
            min(distance * (1 + DISTANCE_TOLERANCE), max(distance, extent / 2))
            for distance in (current_distance, update_distance)
        )
        self.centers = low + sides * create_grid(grid_size, 1.0, dimensions)
        self._motion_process = KernelProcess(
            compute_motion,
            dimensions + 1,
            2 * dimensions,
            constants={"extent": extent},
            state={"previous": np.zeros(dimensions), "has_previous": 0.0},
            step_duration=step_duration,
            phase=0.0,
        )
        with self:
            self.is_transition = nengo.Node(size_in=1, label="is transition")
            self.output = nengo.Node(size_in=self.neuron_count, label="activity")
            motion = nengo.Node(self._motion_process, label="motion")
            self.place_cells = cells = PlaceCells(
                grid_size,
                dimensions=dimensions,
                origin=-extent / 2,
                extent=extent,
                update_distance=update_distance,
                current_distance=current_distance,
                successor_rate=successor_rate,
                successor_discount=successor_discount,
                learning_scale=None,
                step_duration=step_duration,
                seed=derive_seed(self.seed, "place"),
            )
            self.theta, self.ensemble = None, cells.ensemble
            if phase_decay or precession == "emergent":
                self.theta = ThetaPrecession(
                    cells.centers,
                    current_distance=current_distance if precession == "emergent" else current_distance / 2,
                    phase_decay=phase_decay,
                    heading_count=1,
                    precession=precession,
                    ramp_noise=ramp_noise,
                    step_duration=step_duration,
                    seed=derive_seed(self.seed, "theta"),
                )
                connect_unfiltered((motion, self.theta.stimulus), (cells.output, self.theta.input))
                self.ensemble = (self.theta.cells if self.theta.cells and not phase_decay else self.theta).ensemble
            self.neurons, self.neuron_type = self.ensemble.neurons, self.ensemble.neuron_type
            connect_unfiltered(
                (self.scaled, motion[:-1]),
                (self.is_transition, motion[-1]),
                (motion, cells.input),
                (self.is_transition, cells.learning_scale),
                (self.neurons, self.output),
            )

    @classmethod
    def from_spec(cls, spec: ControllerSpec, *, neuron_type: Any = None, **options: Any) -> Self:
        return cls(spec.observation_space, step_duration=spec.step_duration, **options)

    def connect_ports(self, ports: Any) -> None:
        super().connect_ports(ports)
        nengo.Connection(ports.feedback[IS_TRANSITION], self.is_transition, synapse=None)

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        return super().get_state_signals(model) | {"successors": model.sig[self.place_cells.connection]["weights"]}

    def compute_rates(self, scaled: ArrayLike, state: Mapping[str, NDArray] | None = None) -> NDArray:
        """Return the mean rates in Hz of an animal at rest, with the successors of `state` if it is given."""
        motion = self._motion_process.evaluate(np.pad(np.array(scaled, float, ndmin=2), [(0, 0), (0, 1)]))
        probabilities = self.place_cells.compute_probabilities(motion, state["successors"] if state else None)
        if self.theta is not None and self.ensemble is self.theta.ensemble:
            probabilities = probabilities * self.theta.compute_mean_weights(motion)
        return probabilities / self.place_cells.step_duration
