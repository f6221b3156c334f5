"""Input processes as tables that are filled before each chunk and indexed in the loop.

The tables are drawn from the same NumPy generators as Nengo's, so a seeded process gives the
same values on both simulators.
"""

from collections.abc import Callable

import nengo
import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.processes import SimProcess
from nengo.dists import Gaussian, Uniform
from nengo.processes import BrownNoise, FilteredNoise, Piecewise, PresentInput, WhiteNoise, WhiteSignal
from numpy.typing import NDArray

from nengo_rl.backends.restart import SeededProcess

type Generator = Callable[[NDArray[np.int64]], NDArray]  # Consecutive step numbers -> one row each


class SimTable(Operator):
    """Sets `output` to the current step's row of the process of `source`."""

    def __init__(self, output: Signal, source: SimProcess) -> None:
        super().__init__()
        self.output, self.source = output, source
        self.sets = [output]
        self.incs: list[Signal] = []
        self.reads: list[Signal] = []
        self.updates: list[Signal] = []

    def restart(self, process: SeededProcess, dt: float) -> None:
        """Start the stream of `process`, which is the source's with a seed."""
        self._generate = create_generator(process, self.output.shape, dt)
        self._first_step, self._rows = 1, np.zeros((0, self.output.size))

    def get_rows(self, first_step: int, row_count: int) -> NDArray:
        """Return the rows from `first_step` on. Rows that an interrupted chunk left are reused."""
        offset = first_step - self._first_step
        rows = self._rows[offset:] if offset >= 0 else self._rows[:0]
        if len(rows) < row_count:
            steps = np.arange(first_step + len(rows), first_step + row_count)
            rows = np.concatenate([rows, self._generate(steps).reshape(len(steps), -1)])
        self._first_step, self._rows = first_step, rows
        return rows[:row_count]

    def get_row(self, step: int) -> NDArray:
        """Return the row of a step that the last call of `get_rows` covered."""
        return self._rows[step - self._first_step]


def create_noise_generator(process: WhiteNoise, size: int, dt: float, rng: np.random.RandomState) -> Generator:
    scale = 1 / np.sqrt(dt) if process.scale else 1
    if type(process.dist) in (Gaussian, Uniform):  # One call draws the same values as one per row.
        return lambda steps: scale * process.dist.sample(len(steps), size, rng=rng)
    return lambda steps: scale * np.concatenate([process.dist.sample(1, size, rng=rng) for _ in steps])


def create_piecewise_generator(process: Piecewise, dt: float) -> Generator:
    times, values = zip(*sorted(process.data.items()), strict=True)
    if process.interpolation == "zero":
        rows = np.vstack([np.zeros(process.size_out), *values])
        return lambda steps: rows[np.searchsorted(times, steps * dt + dt / 2)]
    interpolate = process.make_step((0,), (process.size_out,), dt, None, {})
    return lambda steps: interpolate(steps * dt)


def has_table(process: nengo.Process) -> bool:
    if type(process) is Piecewise:
        return not any(callable(value) for value in process.data.values())
    return type(process) in (WhiteNoise, FilteredNoise, BrownNoise, WhiteSignal, PresentInput)


def create_generator(seeded: SeededProcess, shape: tuple[int, ...], dt: float) -> Generator:
    process = seeded.process
    if isinstance(process, Piecewise):
        return create_piecewise_generator(process, dt)
    if isinstance(process, WhiteNoise | FilteredNoise):
        return create_noise_generator(process, shape[0], dt, seeded.get_rng(None))
    get_row = process.make_step((0,), shape, dt, seeded.get_rng(None), {})  # The step function is a lookup.
    return lambda steps: np.array([get_row(time) for time in (steps * dt).tolist()])
