"""The hashable description of one time step. Models with equal programs share a compilation."""

from typing import NamedTuple

from nengo_rl.backends.compiler.memory import Span
from nengo_rl.backends.kernel import BoundKernel

STEP_INDEX = 0  # The array index of the number of the current time step.
STEP_DTYPE = "step"  # In a Read, the dtype of that array: int32, and int64 once that would overflow.


class Read(NamedTuple):
    """An array assembled from spans of the program's arrays."""

    shape: tuple[int, ...]
    dtype: str
    spans: tuple[Span, ...]


class KernelInstruction(NamedTuple):
    """A kernel call in the precision `dtype`. With `is_merged`, it is mapped over the first axis of every argument.

    With `is_stock`, it is the lowering of one of Nengo's operators.
    """

    function: BoundKernel
    dtype: str
    is_stock: bool
    is_merged: bool
    arguments: tuple[tuple[str, Read], ...]
    results: tuple[tuple[str, int], ...]

    @property
    def reads(self) -> list[Read]:
        return [read for _, read in self.arguments]


class HostInstruction(NamedTuple):
    """A call of the host group `group_index`, with its inputs and outputs concatenated.

    With `can_inspect`, the group runs users' code, which can access the state and the probe data.
    """

    group_index: int
    can_inspect: bool
    argument: Read
    result: int
    result_size: int

    @property
    def reads(self) -> list[Read]:
        return [self.argument]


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

    def find_sources(self, position: int) -> set[int]:
        """Return the indices of the arrays that are read from instruction `position` on."""
        reads = [read for instruction in self.instructions[position:] for read in instruction.reads]
        reads += [*self.next_state, *(probe.value for probe in self.probes), self.stop_flags]
        return {span.source for read in reads for span in read.spans}

    @property
    def has_host_calls(self) -> bool:
        return any(isinstance(instruction, HostInstruction) for instruction in self.instructions)
