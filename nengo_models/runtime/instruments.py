"""The lesions and the recorder that are in effect, and the training runner that has them."""

from collections.abc import Iterator
from contextlib import contextmanager

from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.lesion import Lesion
from nengo_rl.runtime.network import Mode
from nengo_rl.runtime.network_runner import NO_INSTRUMENTS, Instruments, create_runner
from nengo_rl.runtime.recording.recorder import Recorder
from nengo_rl.runtime.runner import Runner
from nengo_rl.runtime.training import Trainer


class Instrumentation:
    """An agent's open `lesion` and `record_training` blocks."""

    def __init__(self, environment: AgentEnvironment) -> None:
        self._environment = environment
        self._lesions: list[Lesion] = []
        self._training_recorder: Recorder | None = None
        self._selected: tuple[Instruments, Mode] = NO_INSTRUMENTS, "train"

    @contextmanager
    def add_lesion(self, lesion: Lesion) -> Iterator[Lesion]:
        self._lesions.append(lesion)
        try:
            yield lesion
        finally:
            self._lesions.remove(lesion)

    @contextmanager
    def record_training(self, recorder: Recorder) -> Iterator[Recorder]:
        if self._training_recorder is not None:
            raise ValueError("Training is already being recorded; list all targets in one recording")
        with recorder.open_buffers():
            self._training_recorder = recorder
            try:
                yield recorder
            finally:
                self._training_recorder = None

    def get_instruments(self, recorder: Recorder | None = None) -> Instruments:
        """Return the instruments for running without learning."""
        return Instruments(tuple(self._lesions), recorder)

    def select_runner(self, trainer: Trainer, plain_runner: Runner) -> None:
        """Give `trainer` a runner that has the current instruments, and the lesions and the mode of its phase."""
        span, previous_runner = trainer.span, trainer.runner
        previous = (NO_INSTRUMENTS, "train") if previous_runner is plain_runner else self._selected
        instruments = Instruments((*self._lesions, *span.lesions), self._training_recorder)
        mode: Mode = "train" if span.is_learning else "sample"
        if (instruments, mode) == previous:
            return
        runner, is_compiled = plain_runner, self._environment.config.compile_environment
        if (instruments, mode) != (NO_INSTRUMENTS, "train"):
            runner = create_runner(self._environment, mode, is_compiled=is_compiled, instruments=instruments)
        trainer.replace_runner(runner, instruments.lesions == previous[0].lesions)
        self._selected = instruments, mode
        if previous_runner is not plain_runner:
            previous_runner.close()
