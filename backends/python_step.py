"""An operator for a stateful Python function, with less overhead than a Node's."""

from collections.abc import Callable
from typing import Any

from nengo.builder import Operator, Signal

type StepFunction = Callable[[list[float]], list[float]]


class SimPythonStep(Operator):
    """Sets `output` to `step(input)` on every time step. Both are lists, which small vectors favor.

    Args:
        create_step: Called on each reset with the minibatch element's index and `dt`.
    """

    def __init__(
        self, create_step: Callable[[int, float], StepFunction], input: Signal, output: Signal, tag: str
    ) -> None:
        super().__init__(tag=tag)
        self.create_step = create_step
        self.reads, self.sets = [input], [output]
        self.incs: list[Signal] = []
        self.updates: list[Signal] = []

    def make_step(self, signals: Any, dt: float, rng: Any) -> Callable[[], None]:
        step, input, output = self.create_step(0, dt), signals[self.reads[0]], signals[self.sets[0]]

        def step_python() -> None:
            output[:] = step(input.tolist())

        return step_python
