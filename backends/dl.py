"""The NengoDL adapter. Importing this module imports TensorFlow and registers the builders."""

import warnings
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from nengo.builder import Signal
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.dl_compat import load_nengo_dl
from nengo_rl.backends.kernel import Arrays, SimKernel
from nengo_rl.backends.python_step import SimPythonStep

nengo_dl: Any = load_nengo_dl()

import tensorflow as tf  # noqa: E402  (load_nengo_dl must import it first)
from jax.experimental import jax2tf  # noqa: E402

SEED_STRIDE = 1_000_003  # Separates the noise of minibatch elements.
MIN_CHUNK_STEPS, MAX_CHUNK_STEPS = 32, 256


def import_nengo_dl() -> ModuleType:
    """Return the `nengo_dl` module, able to run every network of this package."""
    return nengo_dl


class UnmergedBuilder(nengo_dl.builder.OpBuilder):
    @staticmethod
    def mergeable(x: Any, y: Any) -> bool:
        return False


@nengo_dl.builder.Builder.register(SimKernel)
class KernelBuilder(UnmergedBuilder):
    """Runs a kernel through jax2tf, mapped over the minibatch."""

    def build_step(self, signals: Any) -> Any:
        (op,) = self.ops
        element_count = signals.minibatch_size

        def run_element(index: jax.Array, batched: Arrays, shared: Arrays) -> Arrays:
            # NengoDL gives scalars the shape (1,).
            arguments = {name: value.reshape(op.arguments[name].shape) for name, value in (batched | shared).items()}
            if "seed" in arguments:
                arguments["seed"] += SEED_STRIDE * index
            return op.function(arguments)

        def run_minibatch(batched: Arrays, shared: Arrays) -> Arrays:
            # Unlike vmap, lax.map keeps the branches and loops that a kernel skips on most steps.
            return jax.lax.map(
                lambda element: run_element(element[0], element[1], shared), (jnp.arange(element_count), batched)
            )

        batched, shared = (
            {name: signals.gather(signals[s]) for name, s in op.arguments.items() if s.minibatched == is_batched}
            for is_batched in (True, False)
        )
        function = jax2tf.convert(run_minibatch, with_gradient=False, native_serialization_platforms=("cpu", "cuda"))
        results = function(batched, shared)
        for name, signal in op.results.items():
            signals.scatter(signals[signal], results[name], mode="inc" if name in op.increment_names else "update")
        if op.error_message is None:
            return None
        return [tf.debugging.assert_equal(results["error_flag"], 0, op.error_message)]


@nengo_dl.builder.Builder.register(SimPythonStep)
class PythonStepBuilder(UnmergedBuilder):
    """Calls one step function per minibatch element, and records the exception that one raises."""

    error: BaseException | None = None

    def run_elements(self, inputs: NDArray) -> NDArray:
        try:
            return np.array([step(row) for step, row in zip(self.steps, inputs.tolist(), strict=True)], inputs.dtype)
        except Exception as error:
            self.error = error
            raise

    def build_step(self, signals: Any) -> Any:
        (op,) = self.ops
        output = tf.numpy_function(self.run_elements, [signals.gather(signals[op.reads[0]])], signals.dtype)
        output.set_shape(signals[op.sets[0]].full_shape)
        signals.scatter(signals[op.sets[0]], output)
        return output

    def build_post(self, signals: Any) -> None:
        self.steps = [self.ops[0].create_step(index, signals.dt_val) for index in range(signals.minibatch_size)]


class DLSimulator(nengo_dl.Simulator):
    """NengoDL's simulator, with the state access of `nengo_rl.Simulator`, for one agent."""

    def __init__(self, network: nengo.Network, dt: float) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No GPU support detected")
            super().__init__(network, dt=dt, progress_bar=False)

    def compile(self) -> None:
        """Do nothing: TensorFlow compiles the graph when it first runs."""

    def run_until(self, should_stop: Callable[[], Any] | None, max_steps: int) -> None:
        """Run in chunks, because each call costs milliseconds. The last can pass the condition."""
        last_step = self.n_steps + max_steps
        while self.n_steps < last_step:
            chunk_steps = min(max(self.n_steps // 2, MIN_CHUNK_STEPS), MAX_CHUNK_STEPS)
            self._run_chunk(min(chunk_steps, last_step - self.n_steps))
            if should_stop and should_stop():
                return

    def _run_chunk(self, step_count: int) -> None:
        try:
            self.run_steps(step_count)
        except tf.errors.OpError as wrapped_error:
            # TensorFlow replaces a Python exception with its text; raise the original.
            for builder in self.tensor_graph.op_builder.op_builds.values():
                if isinstance(builder, PythonStepBuilder) and builder.error is not None:
                    error, builder.error = builder.error, None
                    raise error from error.__cause__
            raise wrapped_error

    def _locate_signal(self, base: Signal) -> tuple[Any, tuple[int, slice]]:
        graph = self.tensor_graph
        location = graph.signals[base]
        return (graph.base_params | graph.saved_state)[location.key], (0, slice(*location.slices[0]))

    def read_signal(self, base: Signal) -> NDArray:
        variable, index = self._locate_signal(base)
        return variable.numpy()[index].reshape(base.shape)

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        for base, value in values.items():
            variable, index = self._locate_signal(base)
            array = variable.numpy().copy()
            array[index] = value
            variable.assign(array)

    def reset_signals(self, kept: Collection[Signal]) -> None:
        values = {base: self.read_signal(base) for base in kept}
        self.reset(include_processes=False)
        self.write_signals(values)
