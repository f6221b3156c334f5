"""Theta phase precession, and the optional tuning to heading and to phase."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import check_limit
from nengo_rl.backends.seeds import derive_seed, resolve_seed
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.backends.windows import is_at_phase
from nengo_rl.hippocampus.populations import (
    DEFAULT_CURRENT_DISTANCE,
    PFC_START,
    PLACE_PHASES,
    THETA_PERIOD,
    check_choice,
    connect_unfiltered,
    create_population,
)
from nengo_rl.hippocampus.ramp_cells import DEFAULT_RAMP_NOISE, RampCells
from nengo_rl.settings import declare_setting

PAST, CURRENT, FUTURE, SILENT = range(4)
GOLDEN_RATIO = (1 + 5**0.5) / 2
MAX_COPY_COUNT = 64  # Relays per place cell

Precession = Literal["assigned", "emergent"]
PrecessionSetting = Annotated[
    Precession,
    declare_setting("Source of spike phases: a geometric test, or the membranes of LIF cells.", defines_encoding=True),
]
RampNoiseSetting = Annotated[
    float,
    declare_setting(
        "Share of the LIF place cells' ramp that is replaced by noise; 1 removes the ramp.",
        defines_encoding=True,
        requires={"precession": "emergent"},
        ge=0,
        le=1,
    ),
]


def check_precession(precession: Precession, ramp_noise: float, phase_count: int = 1) -> None:
    check_choice("precession", precession, Precession)
    for name, value, default in (("ramp_noise", ramp_noise, DEFAULT_RAMP_NOISE), ("phase_count", phase_count, 1)):
        if precession != "emergent" and value != default:
            raise ValueError(f"{name}={value!r} has no effect with precession={precession!r}; remove it")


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


def weight_spike_phases(x: Array, phase_decay: Array) -> Arrays:
    """w_E = exp(-1 - 4 k (5/8 - x)) for a spike at the fraction x of the cycle; as above at PLACE_PHASES."""
    return {"output": jnp.exp(-1 - 4 * phase_decay * (PLACE_PHASES[FUTURE] - x))}


def find_quarters(x: Array) -> Arrays:
    """Output the quarter of the cycle, from 0, that contains each spike phase x; SILENT without a spike."""
    return {"output": jnp.where(x > 0, jnp.floor(4 * x), SILENT)}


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


def route_by_phase(x: Array, cell_count: int, phase_count: int) -> Arrays:
    """Send f* to the copy whose interval contains the spike's phase. x is [*spike phases, *f* of each heading].

    The intervals divide the part of the cycle before PFC_START equally.
    """
    copies = jnp.minimum(jnp.floor(x[:cell_count] * (phase_count / PFC_START)), phase_count - 1)
    copies, values = jax.lax.optimization_barrier((copies, x[cell_count:].reshape(-1, cell_count)))
    return {"output": jnp.concatenate([jnp.where(copies == index, values, 0).ravel() for index in range(phase_count)])}


def add_phase_tuning(source: nengo.Node, cells: RampCells, phase_count: int) -> nengo.Node:
    """Add and return a Node with `phase_count` copies of `source`, each for the spikes in one interval of phase."""
    count, size = cells.ensemble.n_neurons, source.size_out
    options = {"cell_count": count, "phase_count": phase_count}
    node = nengo.Node(
        KernelProcess(route_by_phase, count + size, phase_count * size, options=options), label="phase tuning"
    )
    connect_unfiltered((cells.spike_phases, node[:count]), (source, node[count:]))
    return node


class ThetaPrecession(SteppedNetwork):
    """Moves each place-cell spike to the past, current or future phase of the theta cycle.

    With `precession="emergent"` the spike drives a LIF cell instead, whose membrane determines the phase.

    Args:
        centers: `PlaceCells.centers`. In one dimension, the headings are those along the x axis.
        current_distance: l_C, the radius within which a cell is current, in the unit of `centers`. An emergent
            phase falls across this radius on both sides of the center.
        step_duration: Seconds per theta cycle, which is one frame.

    Attributes:
        stimulus: Input for `[*position, *velocity]`, as for `PlaceCells`.
        input: Input for the spikes of `PlaceCells`.
        phases: Output: 0 for each past cell, 1 for each current cell, 2 for each future cell. With emergent
            precession, the quarter of the cycle in which a cell spikes, and 3 in a time step without a spike.
        weights: Output: the effective weight w_E of each cell.
        spikes: Output: each cell's spike, at its phase.
        neurons: One relay per preferred phase, heading and cell, which emits the spike scaled by w_E: f*.
        cells: With emergent precession, the network of the LIF cells, with their `neurons`, input `current` and
            `spike_phases` (fractions of the cycle); else None.
    """

    def __init__(
        self,
        centers: NDArray,
        *,
        current_distance: float = DEFAULT_CURRENT_DISTANCE,
        phase_decay: Annotated[
            float,
            declare_setting(
                "k: attenuation per quarter theta cycle; 0 weights all phases equally.",
                defines_encoding=True,
                ge=0,
                le=20,
            ),
        ] = 1.0,
        heading_count: Annotated[
            int,
            declare_setting(
                "Preferred headings per place cell; 1 switches heading tuning off.",
                defines_encoding=True,
                ge=1,
                le=MAX_COPY_COUNT,
            ),
        ] = 8,
        precession: PrecessionSetting = "assigned",
        ramp_noise: RampNoiseSetting = DEFAULT_RAMP_NOISE,
        phase_count: Annotated[
            int,
            declare_setting(
                "Preferred theta phases per place cell; 1 switches phase tuning off.",
                defines_encoding=True,
                requires={"precession": "emergent"},
                ge=1,
                le=MAX_COPY_COUNT,
            ),
        ] = 1,
        step_duration: float = THETA_PERIOD,
        seed: int | None = None,
        label: str = "Theta precession",
    ) -> None:
        check_precession(precession, ramp_noise, phase_count)
        check_limit("heading_count times phase_count", heading_count * phase_count, MAX_COPY_COUNT)
        super().__init__(label, resolve_seed(seed))
        self.step_duration, self.cells = step_duration, None
        count, dimensions = centers.shape
        routing = KernelProcess(
            route_spikes, 2 + 2 * count, heading_count * count, options={"heading_count": heading_count}, seed=self.seed
        )
        with self:
            self.stimulus = nengo.Node(size_in=2 * dimensions, label="stimulus")
            self.input = nengo.Node(size_in=count, label="place-cell spikes")
            if precession == "emergent":
                seed = derive_seed(self.seed, "cells")
                self.cells = RampCells(centers, current_distance, ramp_noise, step_duration, seed)
                self._connect_cells(self.cells, phase_decay)
            else:
                self._add_assigned_phases(centers, current_distance, phase_decay)
            router = nengo.Node(routing, label="heading tuning")
            self.ensemble = create_population(phase_count * heading_count * count, nengo.RectifiedLinear(), "relays")
            self.neurons = self.ensemble.neurons
            connect_unfiltered(
                (self.stimulus[dimensions:], router[:dimensions]),
                (self.spikes, router[2 : 2 + count]),
                (self.weights, router[2 + count :]),
                (
                    add_phase_tuning(router, self.cells, phase_count) if self.cells and phase_count > 1 else router,
                    self.neurons,
                ),
            )

    def _add_assigned_phases(self, centers: NDArray, radius: float, phase_decay: float) -> None:
        count, dimensions = centers.shape
        classifier = KernelProcess(
            classify_cells, 2 * dimensions, count, constants={"centers": centers.T, "radius": float(radius)}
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
            constants={"step_duration": float(self.step_duration)},
            state={"held": np.zeros(count)},
        )
        self.phases = nengo.Node(classifier, label="phases")
        self.weights = nengo.Node(weighting, label="effective weights")
        self.spikes = nengo.Node(delay, label="precessing spikes")
        connect_unfiltered(
            (self.stimulus, self.phases),
            (self.phases, self.weights),
            (self.input, self.spikes[:count]),
            (self.phases, self.spikes[count:]),
        )

    def _connect_cells(self, cells: RampCells, phase_decay: float) -> None:
        count = cells.ensemble.n_neurons
        weighting = KernelProcess(weight_spike_phases, count, count, constants={"phase_decay": float(phase_decay)})
        self.phases = nengo.Node(KernelProcess(find_quarters, count, count), label="phases")
        self.weights = nengo.Node(weighting, label="effective weights")
        self.spikes = nengo.Node(size_in=count, label="precessing spikes")
        connect_unfiltered(
            (self.stimulus, cells.stimulus),
            (self.input, cells.input),
            (cells.spike_phases, self.phases),
            (cells.spike_phases, self.weights),
            (cells.neurons, self.spikes),
        )

    def compute_mean_weights(self, stimuli: NDArray) -> NDArray:
        """Return the mean w_E of each cell's spikes, for each row of `stimuli`."""
        phases = self.cells.iterate_steady_phases(stimuli) if self.cells else [self.phases.output.evaluate(stimuli)]
        return np.mean([self.weights.output.evaluate(values) for values in phases], axis=0)
