"""Theta phase precession, and the optional tuning to heading."""

from typing import Annotated

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.seeds import resolve_seed
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.backends.windows import is_at_phase
from nengo_rl.hippocampus.populations import (
    DEFAULT_CURRENT_DISTANCE,
    PLACE_PHASES,
    THETA_PERIOD,
    connect_unfiltered,
    create_population,
)
from nengo_rl.settings import declare_setting

PAST, CURRENT, FUTURE = range(3)
GOLDEN_RATIO = (1 + 5**0.5) / 2


def classify_cells(x: Array, centers: Array, radius: Array) -> Arrays:
    """Output CURRENT within `radius`; otherwise FUTURE if (center - position).v > 0, else PAST."""
    position, velocity = x.reshape(2, -1, 1)
    offsets = centers - position
    phases = jnp.where(sum(offsets * velocity) > 0, FUTURE, PAST)
    return {"output": jnp.where(sum(offsets**2) <= radius**2, CURRENT, phases)}


def select_by_phase(phases: Array, values: Array) -> Array:
    return jnp.where(phases == PAST, values[PAST], jnp.where(phases == CURRENT, values[CURRENT], values[FUTURE]))


def delay_spikes(x: Array, held: Array, step: Array, dt: Array, step_duration: Array) -> Arrays:
    """Hold the spikes of a frame's first time step, and emit each at its cell's phase."""
    spikes, phases = x.reshape(2, -1)
    held = jnp.where(is_at_phase(step, 0.0, step_duration, dt), spikes, held)
    is_due = is_at_phase(step, jnp.array(PLACE_PHASES), step_duration, dt)
    return {"output": jnp.where(select_by_phase(phases, is_due), held, 0), "held": held}


def compute_effective_weights(x: Array, phase_weights: Array) -> Arrays:
    """w_E = exp(-1 - k [2, 1, 0]) for past, current and future cells."""
    return {"output": select_by_phase(x, phase_weights)}


def route_spikes(x: Array, key: Array, heading_count: int) -> Arrays:
    """Send f* = spike w_E to one of the two copies of its cell with the nearest preferred headings.

    Copy n prefers (n + 1/2) 360 / heading_count degrees from the y axis. The probabilities are
    interpolated linearly.
    """
    spikes, weights = x[2:].reshape(2, -1)
    if heading_count == 1:
        return {"output": spikes * weights}
    heading = jax.lax.optimization_barrier(jnp.arctan2(x[0], x[1]) * (heading_count / (2 * np.pi)) - 0.5)
    # One random number, offset for each cell by a low-discrepancy sequence, costs less than one each.
    dither = jax.lax.optimization_barrier(jax.random.uniform(key)) + np.arange(spikes.size) * GOLDEN_RATIO % 1
    copies = jnp.floor(heading + dither - jnp.floor(dither))
    copies, values = jax.lax.optimization_barrier(
        (copies - heading_count * jnp.floor(copies / heading_count), spikes * weights)
    )
    return {"output": jnp.concatenate([jnp.where(copies == index, values, 0) for index in range(heading_count)])}


class ThetaPrecession(SteppedNetwork):
    """Moves each place-cell spike to the past, current or future phase of the theta cycle.

    Args:
        centers: `PlaceCells.centers`. In one dimension, the headings are those along the x axis.
        current_distance: l_C, the radius within which a cell is current, in the unit of `centers`.
        step_duration: Seconds per theta cycle, which is one frame.

    Attributes:
        stimulus: Input for `[*position, *velocity]`, as for `PlaceCells`.
        input: Input for the spikes of `PlaceCells`.
        phases: Output: 0 for each past cell, 1 for each current cell, 2 for each future cell.
        weights: Output: the effective weight w_E of each cell.
        spikes: Output: each cell's spike, at its phase.
        neurons: One relay per heading and cell, which emits the spike scaled by w_E: f*.
    """

    def __init__(
        self,
        centers: NDArray,
        *,
        current_distance: float = DEFAULT_CURRENT_DISTANCE,
        phase_decay: Annotated[
            float,
            declare_setting(
                "k: attenuation per quarter theta cycle; 0 switches precession off.", defines_encoding=True, ge=0, le=20
            ),
        ] = 1.0,
        heading_count: Annotated[
            int,
            declare_setting(
                "Preferred headings per place cell; 1 switches heading tuning off.", defines_encoding=True, ge=1, le=64
            ),
        ] = 8,
        step_duration: float = THETA_PERIOD,
        seed: int | None = None,
        label: str = "Theta precession",
    ) -> None:
        super().__init__(label, resolve_seed(seed))
        self.step_duration = step_duration
        count, dimensions = centers.shape
        classifier = KernelProcess(
            classify_cells, 2 * dimensions, count, constants={"centers": centers.T, "radius": float(current_distance)}
        )
        weighting = KernelProcess(
            compute_effective_weights,
            count,
            count,
            constants={"phase_weights": np.exp(-1 - phase_decay * np.array([2.0, 1.0, 0.0]))},
        )
        delay = KernelProcess(
            delay_spikes,
            2 * count,
            count,
            constants={"step_duration": float(step_duration)},
            state={"held": np.zeros(count)},
        )
        routing = KernelProcess(
            route_spikes, 2 + 2 * count, heading_count * count, options={"heading_count": heading_count}, seed=self.seed
        )
        with self:
            self.stimulus = nengo.Node(size_in=2 * dimensions, label="stimulus")
            self.input = nengo.Node(size_in=count, label="place-cell spikes")
            self.phases = nengo.Node(classifier, label="phases")
            self.weights = nengo.Node(weighting, label="effective weights")
            self.spikes = nengo.Node(delay, label="precessing spikes")
            router = nengo.Node(routing, label="heading tuning")
            self.ensemble = create_population(heading_count * count, nengo.RectifiedLinear(), "relays")
            self.neurons = self.ensemble.neurons
            connect_unfiltered(
                (self.stimulus, self.phases),
                (self.phases, self.weights),
                (self.input, self.spikes[:count]),
                (self.phases, self.spikes[count:]),
                (self.stimulus[dimensions:], router[:dimensions]),
                (self.spikes, router[2 : 2 + count]),
                (self.weights, router[2 + count :]),
                (router, self.neurons),
            )
