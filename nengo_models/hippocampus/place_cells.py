"""Place cells whose rates come from a learned successor representation."""

import math
from typing import Annotated

import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import check_limit
from nengo_rl.backends.neurons import BernoulliSpiking
from nengo_rl.backends.seeds import resolve_seed
from nengo_rl.backends.sparse import SparseInputDense
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.encoders.scaling import broadcast_parameter
from nengo_rl.hippocampus.populations import (
    DEFAULT_CURRENT_DISTANCE,
    THETA_PERIOD,
    add_learning_scale,
    connect_unfiltered,
    create_population,
)
from nengo_rl.learning_rules.successor import SuccessorRule
from nengo_rl.settings import declare_setting

MAX_GRID_SIZE = 80
MAX_CELL_COUNT = MAX_GRID_SIZE**2
MIN_RATE = 1e-3


def create_grid(grid_size: int, extent: float, dimensions: int = 2) -> NDArray:
    """Return the centers of a line or a square grid of cells, one row each; the last coordinate varies fastest."""
    axis = (np.arange(grid_size) + 0.5) * extent / grid_size
    return np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), axis=-1).reshape(-1, dimensions)


def count_lattice_points(radius: float, dimensions: int = 2) -> int:
    """Return an upper bound on the points of a unit lattice within `radius` of any position."""
    resolution, reach = 16, math.ceil(radius) + 1
    centers = create_grid(resolution, 0.5, dimensions)  # By symmetry, these cover every position.
    points = create_grid(2 * reach + 1, 2 * reach + 1, dimensions) - reach - 0.5
    distances = np.linalg.norm(points - centers[:, None], axis=-1)
    return max(1, int((distances <= radius + 0.4 / resolution).sum(axis=1).max()))


def find_nearby_cells(x: Array, centers: Array, radius: Array, age: int) -> Arrays:
    """Output 1 for each cell within `radius` of the position `age` frames ago: x - age v."""
    position, velocity = x.reshape(2, -1, 1)
    # The built-in sum is elementwise, so XLA fuses it with its consumers.
    return {"output": sum((centers - (position - age * velocity)) ** 2) <= radius**2}


def normalize_peak(x: Array) -> Arrays:
    """output = x / max(x), or 0 where that is below MIN_RATE: equation 1."""
    rates = x / jnp.maximum(x.max(), 1e-30)
    return {"output": jnp.where(rates >= MIN_RATE, rates, 0)}


class PlaceCells(SteppedNetwork):
    """A line or a square grid of cells that fire at the stimulus and at its expected successors.

    Args:
        dimensions: 1 or 2.
        origin: The lowest covered coordinate of each dimension, or of all.
        extent: Side of the covered range. It and the distances are in the unit of the position, such as pixels.
        learning_scale: Output of the Node `learning_scale`; None makes it an input.
        step_duration: Seconds per frame.

    Attributes:
        input: Input for `[*position, *velocity]` of the stimulus. The velocity is per frame.
        learning_scale: Node that multiplies the learning rate; 0 stops learning.
        learning_gate: Input that is subtracted from `learning_scale`.
        rates: Output: the spike probability of each cell in this frame.
        output: Output: the spikes of `neurons`, in the first time step of each frame.
        connection: The plastic connection; its weights are M[cell, successor].
        centers: The position of each cell.
    """

    def __init__(
        self,
        grid_size: Annotated[
            int, declare_setting("Place cells per side.", defines_encoding=True, ge=2, le=MAX_GRID_SIZE)
        ] = 32,
        *,
        dimensions: int = 2,
        origin: ArrayLike = 0.0,
        extent: float = 320.0,
        update_distance: Annotated[
            float, declare_setting("l_U: radius of the successor rule's sets, in pixels.", defines_encoding=True, gt=0)
        ] = 10.0,
        current_distance: Annotated[
            float, declare_setting("l_C: radius of the current place cells, in pixels.", defines_encoding=True, gt=0)
        ] = DEFAULT_CURRENT_DISTANCE,
        successor_rate: Annotated[
            float, declare_setting("eta of the successor representation; 0 switches it off.", ge=0, le=1)
        ] = 0.01,
        successor_discount: Annotated[
            float,
            declare_setting("gamma of the successor representation, per frame.", defines_encoding=True, ge=0, lt=1),
        ] = 0.5,
        learning_scale: float | None = 1.0,
        step_duration: float = THETA_PERIOD,
        seed: int | None = None,
        label: str = "Place cells",
    ) -> None:
        check_limit("dimensions", dimensions, 2)
        check_limit("grid_size", grid_size, round(MAX_CELL_COUNT ** (1 / dimensions)), low=2)
        spacing, cell_count = extent / grid_size, grid_size**dimensions
        # In one dimension, exactly half a spacing would leave the midpoints to rounding.
        min_distance = spacing / math.sqrt(2)
        for name, distance in {"update_distance": update_distance, "current_distance": current_distance}.items():
            if not min_distance <= distance <= extent / 2:
                raise ValueError(
                    f"{name} must be between {min_distance:.4g} (0.71 grid spacings; below it some "
                    f"positions can have no cell) and {extent / 2:g}, got {distance}"
                )
        super().__init__(label, resolve_seed(seed))
        self.step_duration = step_duration
        self.centers = broadcast_parameter("origin", origin, dimensions) + create_grid(grid_size, extent, dimensions)

        def create_set(radius: float, age: int, label: str) -> nengo.Node:
            constants = {"centers": self.centers.T, "radius": float(radius)}
            node = nengo.Node(
                KernelProcess(find_nearby_cells, 2 * dimensions, cell_count, constants=constants, options={"age": age}),
                label=label,
            )
            connect_unfiltered((self.input, node))
            return node

        with self:
            self.input = nengo.Node(size_in=2 * dimensions, label="stimulus")
            self.rates = nengo.Node(KernelProcess(normalize_peak, cell_count, cell_count), label="rates")
            self.output = nengo.Node(size_in=cell_count, label="spikes")
            location = create_population(cell_count, nengo.RectifiedLinear(), "location")
            self.ensemble = create_population(cell_count, BernoulliSpiking(step_duration), "cells")
            self.neurons = self.ensemble.neurons
            self.connection = nengo.Connection(
                location.neurons,
                self.rates,
                transform=SparseInputDense(
                    np.eye(cell_count),
                    count_lattice_points(current_distance / spacing, dimensions),
                    is_row_normalized=True,
                ),
                learning_rule_type=SuccessorRule(
                    cell_count,
                    successor_rate,
                    successor_discount,
                    count_lattice_points(update_distance / spacing, dimensions),
                    step_duration,
                ),
                synapse=None,
            )
            rule = self.connection.learning_rule
            self.learning_scale, self.learning_gate = add_learning_scale(learning_scale, rule[-1])
            self._current_cells = create_set(current_distance, 0, "current cells")
            connect_unfiltered(
                (self._current_cells, location.neurons),
                (create_set(update_distance, 1, "previous update set"), rule[:cell_count]),
                (create_set(update_distance, 0, "update set"), rule[cell_count:-1]),
                (self.rates, self.neurons),
                (self.neurons, self.output),
            )

    def compute_probabilities(self, stimuli: ArrayLike, successors: NDArray | None = None) -> NDArray:
        """Return `rates` for each row of `stimuli`, with the matrix `successors` or else that before learning."""
        drive = self._current_cells.output.evaluate(stimuli)
        if successors is not None:
            drive = drive @ (successors / successors.diagonal()[:, None])
        return self.rates.output.evaluate(drive)
