"""The NengoDL adapter. Importing this module imports TensorFlow and registers the builders."""

import warnings
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from nengo.builder import Model, Signal
from nengo.builder.neurons import SimNeurons
from nengo.builder.processes import SimProcess
from nengo.builder.signal import SignalDict
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.compiler.lower_neurons import lower_neurons
from nengo_rl.backends.devices import check_not_forked, use_cpu
from nengo_rl.backends.dl_compat import load_nengo_dl
from nengo_rl.backends.internals.jax_api import convert_to_tensorflow
from nengo_rl.backends.kernel import Arrays, SimKernel
from nengo_rl.backends.python_step import SimPythonStep
from nengo_rl.backends.reference import get_array
from nengo_rl.backends.restart import get_kernel_seeds, offset_seeds, reseed_operator

nengo_dl: Any = load_nengo_dl()

import tensorflow as tf  # noqa: E402  (load_nengo_dl must import it first)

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
        function = convert_to_tensorflow(run_minibatch)
        with use_cpu():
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


def build_dl_model(network: nengo.Network, dt: float) -> Model:
    """Build `network` as NengoDL does, with kernels for stochastic neurons, which TensorFlow cannot reseed."""
    model = nengo_dl.builder.NengoModel(dt=dt, builder=nengo_dl.builder.NengoBuilder(), fail_fast=False)
    precision = nengo.rc["precision"]
    bits, precision["bits"] = precision["bits"], "32"
    try:
        model.build(network)
        for index, op in enumerate(model.operators):
            if isinstance(op, SimNeurons) and op.state_extra:
                (model.operators[index],) = lower_neurons(op, model) or [op]
    finally:
        precision["bits"] = bits
    return model


class DLSimulator(nengo_dl.Simulator):
    """NengoDL's simulator, with the state access of `nengo_rl.Simulator`, for one agent."""

    def __init__(self, network: nengo.Network, dt: float, model: Model | None = None) -> None:
        """`model` is the result of `build_dl_model`, from which operators may have been removed."""
        check_not_forked()
        model = model or build_dl_model(network, dt)
        with network, warnings.catch_warnings():
            # These simplifications assume that a signal without a writer keeps its initial value.
            unsafe = (nengo_dl.graph_optimizer.remove_zero_incs, nengo_dl.graph_optimizer.remove_identity_muls)
            simplifications = nengo_dl.graph_optimizer.default_simplifications
            nengo_dl.configure_settings(simplifications=[step for step in simplifications if step not in unsafe])
            warnings.filterwarnings("ignore", "No GPU support detected")
            super().__init__(None, dt=dt, seed=network.seed, model=model, progress_bar=False)
        self._unused_values = SignalDict()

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
        check_not_forked()
        try:
            self.run_steps(step_count)
        except tf.errors.OpError as wrapped_error:
            # TensorFlow replaces a Python exception with its text; raise the original.
            for builder in self.tensor_graph.op_builder.op_builds.values():
                if isinstance(builder, PythonStepBuilder) and builder.error is not None:
                    error, builder.error = builder.error, None
                    raise error from error.__cause__
            raise wrapped_error

    def clear_probes(self) -> None:
        for probe in self.model.probes:
            self.model.params[probe] = []

    def _locate_signal(self, base: Signal) -> tuple[Any, tuple[int | slice, ...]]:
        graph = self.tensor_graph
        location = graph.signals[base]
        index = slice(*location.slices[0])
        return (graph.base_params | graph.saved_state)[location.key], (0, index) if location.minibatched else (index,)

    def read_signal(self, base: Signal) -> NDArray:
        if base not in self.tensor_graph.signals:
            return get_array(self._unused_values, base).copy()
        variable, index = self._locate_signal(base)
        return variable.numpy()[index].reshape(base.shape)

    def write_signals(self, values: Mapping[Signal, ArrayLike]) -> None:
        for base, value in values.items():
            if base not in self.tensor_graph.signals:
                get_array(self._unused_values, base)[...] = value
                continue
            variable, index = self._locate_signal(base)
            array = variable.numpy().copy()
            array[index] = value
            variable.assign(array)

    def reset_signals(self, kept: Collection[Signal], seed: int) -> None:
        check_not_forked()
        values: dict[Signal, Any] = {base: self.read_signal(base) for base in kept}
        self.reset(include_probes=False, include_processes=False)
        self.write_signals(values | offset_seeds(get_kernel_seeds(self.model.operators), seed))
        self._restart_processes(seed)

    def _restart_processes(self, seed: int) -> None:
        graph, indices = self.tensor_graph, {op: index for index, op in enumerate(self.model.operators)}
        for builder in graph.op_builder.op_builds.values():
            builder = getattr(builder, "built_process", None)
            if isinstance(builder, nengo_dl.process_builders.GenericProcessBuilder):
                operators = builder.ops
                builder.ops = [reseed_operator(op, indices[op], seed) for op in operators]
                builder.build_post(graph.signals)
                builder.ops = operators
        # NengoDL evaluates the Nodes without input before each run, outside the graph.
        for op, index in indices.items():
            if isinstance(op, SimProcess) and op.input is None:
                for node in graph.invariant_inputs:
                    if self.model.sig[node].get("out") is op.output and node.output is op.process:
                        shapes, rng = (
                            ((0,), op.output.shape, self.dt),
                            reseed_operator(op, index, seed).process.get_rng(None),
                        )
                        graph.input_funcs[node] = [op.process.make_step(*shapes, rng, op.process.make_state(*shapes))]
