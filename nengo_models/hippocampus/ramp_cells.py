"""LIF place cells whose phase precession emerges from a ramp of excitation and theta inhibition."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.devices import use_cpu
from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.spike_schedules import SpikePhases
from nengo_rl.backends.theta_neurons import ThetaLIF
from nengo_rl.hippocampus.populations import connect_unfiltered, create_population

DEFAULT_RAMP_NOISE = 0.1
MEMBRANE_CYCLES = 0.2  # The membrane time constant: 25 ms at 8 Hz.
# Currents in units of the threshold. The weakest input still gives a spike before the PFC's quarter of the cycle.
THETA_INHIBITION, ENTRY_CURRENT, EXIT_CURRENT = 4.0, 2.15, 7.0
QUADRATURE_POINTS = 16


def compute_progress(x: Array, centers: Array, radius: Array) -> Arrays:
    """Output how far the stimulus x has crossed each field along its velocity: 0 to 1, and 1/2 at rest."""
    position, velocity = x.reshape(2, -1, 1)
    velocity /= radius  # Its square then neither underflows nor overflows, in any unit.
    heading = velocity / jnp.maximum(jnp.linalg.norm(velocity), 1e-30)
    return {"output": jnp.clip(0.5 + sum((position - centers) * heading) / (2 * radius), 0, 1)}


def compute_ramp_current(progress: Array | NDArray, random_values: Array, noise: Array) -> Array:
    """J = ENTRY_CURRENT (EXIT_CURRENT / ENTRY_CURRENT)^((1 - noise) progress + noise random_values)."""
    height = (1 - noise) * progress + noise * random_values
    return ENTRY_CURRENT * jnp.exp(float(np.log(EXIT_CURRENT / ENTRY_CURRENT)) * height)


def drive_cells(x: Array, key: Array, noise: Array) -> Arrays:
    """Output the ramp's current for each cell whose input spikes, and else 0. x is [*spikes, *progress]."""
    spikes, progress = x.reshape(2, -1)
    random_values = jax.lax.optimization_barrier(jax.random.uniform(key, spikes.shape))
    return {"output": jnp.where(spikes > 0, compute_ramp_current(progress, random_values, noise), 0)}


class RampCells(nengo.Network):
    """The `ThetaLIF` cells of `ThetaPrecession`. An input spike switches a cell's ramp current on for one cycle.

    Args:
        radius: The ramp rises from this distance before a cell's center to this distance after it.
        noise: The share of the ramp that is replaced by uniform noise.

    Attributes:
        stimulus: Input for `[*position, *velocity]`.
        input: Input for the spikes of `PlaceCells`.
        current: Output: the excitatory current of each cell, in units of the threshold.
        spike_phases: Output: the fraction of the cycle at which a cell spikes in this time step, or 0.
    """

    def __init__(self, centers: NDArray, radius: float, noise: float, step_duration: float, seed: int) -> None:
        if not 0 <= noise <= 1:
            raise ValueError(f"ramp_noise must be between 0 and 1, got {noise}")
        super().__init__("LIF cells", seed)
        count, dimensions = centers.shape
        self._progress_process = KernelProcess(
            compute_progress, 2 * dimensions, count, constants={"centers": centers.T, "radius": float(radius)}
        )
        drive = KernelProcess(
            drive_cells,
            2 * count,
            count,
            constants={"noise": float(noise)},
            seed=seed,
            step_duration=step_duration,
            phase=0.0,
        )
        neuron_type = ThetaLIF(step_duration, MEMBRANE_CYCLES * step_duration, THETA_INHIBITION)
        with self:
            self.stimulus = nengo.Node(size_in=2 * dimensions, label="stimulus")
            self.input = nengo.Node(size_in=count, label="place-cell spikes")
            progress = nengo.Node(self._progress_process, label="position in field")
            self.current = nengo.Node(drive, label="ramp current")
            self.ensemble = create_population(count, neuron_type, "cells")
            self.neurons = self.ensemble.neurons
            self.spike_phases = nengo.Node(SpikePhases(self.ensemble), label="spike phases")
            connect_unfiltered(
                (self.stimulus, progress),
                (self.input, self.current[:count]),
                (progress, self.current[count:]),
                (self.current, self.neurons),
                (self.neurons, self.spike_phases),
            )

    def iterate_steady_phases(self, stimuli: NDArray) -> Iterator[NDArray]:
        """Yield, for evenly spaced values of the noise, the spike phase of each cell at each of `stimuli`."""
        progress, noise = self._progress_process.evaluate(stimuli), self.current.output.constants["noise"]
        for value in (np.arange(QUADRATURE_POINTS) + 0.5) / QUADRATURE_POINTS:
            with use_cpu():
                phases = self.ensemble.neuron_type.compute_phases(compute_ramp_current(progress, value, noise))
            yield phases
