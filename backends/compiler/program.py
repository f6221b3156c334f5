"""The hashable description of one time step. Models with equal programs share a compilation."""

from typing import NamedTuple

from nengo_rl.backends.compiler.memory import Run
from nengo_rl.backends.kernel import BoundKernel


class Read(NamedTuple):
    """An array assembled from runs of the program's arrays."""

    shape: tuple[int, ...]
    dtype: str
    runs: tuple[Run, ...]


class KernelInstruction(NamedTuple):
    """A kernel call. With `is_merged`, it is mapped over the first axis of every argument."""

    function: BoundKernel
    is_merged: bool
    arguments: tuple[tuple[str, Read], ...]
    results: tuple[tuple[str, int], ...]


class HostInstruction(NamedTuple):
    """A call of the host group `group_index`, with its inputs and outputs concatenated."""

    group_index: int
    argument: Read
    result: int
    result_size: int


class ProbeWrite(NamedTuple):
    """The concatenated signals of the probes that have one sampling period."""

    value: Read
    row_count: int
    is_subsampled: bool


class Program(NamedTuple):
    """`constants`, `state` and `tables` give the array index of each input of the loop."""

    dtype: str
    constants: tuple[int, ...]
    state: tuple[int, ...]
    tables: tuple[int, ...]
    instructions: tuple[KernelInstruction | HostInstruction, ...]
    next_state: tuple[Read, ...]
    probes: tuple[ProbeWrite, ...]
    stop_flags: Read
