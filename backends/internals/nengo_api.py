"""Nengo's private attributes."""

from collections.abc import Callable
from typing import Any

import nengo
import nengo.simulator
from nengo.params import FrozenObject
from numpy.typing import NDArray


def get_parameter_values(owner: FrozenObject) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in owner._paramdict}


def get_state_space(synapse: nengo.LinearFilter, dt: float) -> tuple[NDArray, ...]:
    """Return the matrices A, B, C and D of the discretized filter."""
    return synapse._get_ss(dt)


def get_triangle_taps(synapse: nengo.synapses.Triangle, dt: float) -> tuple[float, float]:
    """Return the first tap, and the decrease from each tap to the next."""
    return synapse._get_coefficients(dt)[1:]


def get_step_functions(simulator: nengo.simulator.Simulator) -> list[Callable[[], None]]:
    """Return the simulator's own list, which has the order of `step_order`."""
    return simulator._steps


def update_clock(simulator: nengo.simulator.Simulator) -> None:
    """Set `n_steps` and `time` from their signals."""
    simulator._probe_step_time()
