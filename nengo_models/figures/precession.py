"""The circular-linear regression of spike phase on position."""

import math
from typing import NamedTuple

import numpy as np
import scipy.optimize
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.limits import check_limit

SLOPES_PER_CYCLE = 16  # Grid points of the search; the peak of the resultant length is about one cycle wide.


class PrecessionFit(NamedTuple):
    """The line phase = offset + slope position, modulo 360 degrees.

    Attributes:
        correlation: The circular-linear correlation, from -1 to 1; NaN if phase does not vary with position.
        slope: Degrees per unit of position.
        offset: Degrees, from 0 to 360.
        phase_range: Degrees by which the line changes between the lowest and the highest position.
    """

    correlation: float
    slope: float
    offset: float
    phase_range: float


def compute_circular_mean(angles: NDArray) -> float:
    return float(np.angle(np.exp(1j * angles).sum()))


def fit_phase_precession(positions: ArrayLike, phases: ArrayLike, *, max_cycles: float = 2.0) -> PrecessionFit:
    """Fit the phases of one cell's spikes, in degrees, to their positions along the direction of travel.

    This is the method of Kempter et al. (2012). The slope maximizes the resultant length of the residuals. The
    correlation is the circular one between the phases and `abs(slope) * positions`.

    Args:
        max_cycles: The largest change of phase over the positions, in either direction, that is considered.
    """
    x, angles = np.asarray(positions, float), np.radians(np.asarray(phases, float))
    check_limit("max_cycles", max_cycles, 100, low=0.01)
    if x.ndim != 1 or x.shape != angles.shape:
        raise ValueError(f"positions and phases must be vectors of one length, got shapes {x.shape} and {angles.shape}")
    if not np.isfinite([x, angles]).all() or np.unique(x).size < 3:
        raise ValueError("positions and phases must be finite, with at least 3 different positions")
    start, span = x.min(), np.ptp(x)
    x = math.tau * (x - start) / span

    def compute_loss(cycles: float) -> float:
        return -abs(np.exp(1j * (angles - cycles * x)).mean())

    grid, spacing = np.linspace(-max_cycles, max_cycles, 2 * math.ceil(max_cycles * SLOPES_PER_CYCLE) + 1, retstep=True)
    best = min(grid, key=compute_loss)
    bounds = max(best - spacing, -max_cycles), min(best + spacing, max_cycles)
    cycles = float(scipy.optimize.minimize_scalar(compute_loss, bounds=bounds, options={"xatol": 1e-9}).x)
    measured, fitted = (np.sin(values - compute_circular_mean(values)) for values in (angles, abs(cycles) * x))
    lengths = np.linalg.norm([measured, fitted], axis=1)
    correlation = float(measured @ fitted / lengths.prod()) if lengths.min() > 1e-9 else math.nan
    slope = float(360 * cycles / span)
    offset = math.degrees(compute_circular_mean(angles - cycles * x)) - slope * start
    return PrecessionFit(correlation, slope, float(offset % 360), 360 * abs(cycles))
