"""Processes, neuron types and learning rules that are defined by one JAX kernel."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from nengo.builder import Builder, Model, Signal
from nengo.builder.operator import Copy, Reset
from nengo.exceptions import BuildError
from nengo.learning_rules import LearningRuleType
from nengo.params import FrozenObject, NumberParam
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.devices import use_cpu
from nengo_rl.backends.internals.nengo_api import get_parameter_values
from nengo_rl.backends.kernel import (
    Kernel,
    SimKernel,
    create_constants,
    create_state,
    get_parameter_names,
    get_step_period,
)


class FiniteParam(NumberParam):
    """A read-only float parameter that rejects NaN and infinity."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        super().__init__(name, readonly=True, **kwargs)

    if TYPE_CHECKING:  # Nengo's descriptors have no annotations.

        def __get__(self, instance: Any, owner: Any) -> Any: ...
        def __set__(self, instance: Any, value: float | None) -> None: ...

    def coerce(self, instance: Any, num: Any) -> Any:
        if isinstance(num, float | np.floating) and not np.isfinite(num):
            raise nengo.exceptions.ValidationError(f"Must be finite (got {num})", self.name, instance)
        num = super().coerce(instance, num)
        return num if num is None else float(num)


def get_mode_flags(model: Model) -> dict[str, float]:
    """Return `is_training` and `is_deterministic`, from the `mode_flags` of the top-level network."""
    return getattr(model.toplevel, "mode_flags", {"is_training": 1.0, "is_deterministic": 0.0})


def remove_frozen_state(model: Model, state: dict[str, Signal], names: Sequence[str]) -> dict[str, Signal]:
    """In evaluation, remove the entries `names` from `state` and return them: the kernel only reads them."""
    return {} if get_mode_flags(model)["is_training"] else {name: state.pop(name) for name in names}


def create_parameter_signals(kernel: Kernel, owner: FrozenObject, dt: float) -> dict[str, Signal]:
    """Return constants for `dt` and for the parameters of `owner` that `kernel` names."""
    names = get_parameter_names(kernel)
    values = get_parameter_values(owner) | {"dt": dt}
    return create_constants(**{name: float(values[name]) for name in values if name in names})


class KernelProcess(nengo.Process):
    """Node output computed as `kernel(x=input, **constants, **state, **options)["output"]`.

    The kernel returns a dict with "output" and the next value of each state array. It also
    receives `dt` and `step` if it names them, and `key` if `seed` is given. If it names
    `is_training` or `is_deterministic`, those are 1 and 0, except in an `Agent`'s evaluation.

    Args:
        constants: Arrays that can differ between networks without a new compilation.
        state: Initial values. Their signals are `model.sig[process][name]`.
        persistent_state: Names in `state` that are learned: `Agent` keeps them between episodes,
            saves them, and freezes them in evaluation.
        options: Hashable values that are fixed at compile time.
        step_duration: Seconds between evaluations; None evaluates on every time step.
        phase: The fraction of `step_duration` at which it is evaluated; 1 is the last time step.
    """

    def __init__(
        self,
        kernel: Kernel,
        size_in: int,
        size_out: int,
        *,
        constants: Mapping[str, Any] | None = None,
        state: Mapping[str, Any] | None = None,
        persistent_state: Sequence[str] = (),
        options: Mapping[str, Hashable] | None = None,
        seed: int | None = None,
        step_duration: float | None = None,
        phase: float = 1.0,
    ) -> None:
        super().__init__(default_size_in=size_in, default_size_out=size_out, seed=seed)
        self.kernel = kernel
        self.constants, self.state = dict(constants or {}), dict(state or {})
        if unknown_names := [name for name in persistent_state if name not in self.state]:
            raise ValueError(f"persistent_state has {unknown_names}, but state has only {list(self.state)}")
        self.persistent_state, self.options = tuple(persistent_state), dict(options or {})
        self.step_duration, self.phase = step_duration, phase

    # Nengo compares declared parameters only; each instance owns distinct signals.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"KernelProcess({self.kernel.__name__})"

    def evaluate(self, inputs: ArrayLike, **arguments: Any) -> NDArray:
        """Return the output for each row of `inputs`, from the initial state and further kernel `arguments`."""
        with use_cpu():
            constants = {name: jnp.asarray(value) for name, value in (self.constants | self.state | arguments).items()}
            function = jax.vmap(lambda x: self.kernel(x=x, **constants, **self.options)["output"])
            return np.asarray(function(jnp.asarray(inputs, float)))


@Builder.register(KernelProcess)
def build_kernel_process(
    model: Model, process: KernelProcess, sig_in: Signal | None, sig_out: Signal, mode: str = "set"
) -> Signal:
    names = get_parameter_names(process.kernel)
    supplied = {name: value for name, value in (get_mode_flags(model) | {"dt": model.dt}).items() if name in names}
    reads = create_constants(**supplied | process.constants)
    if sig_in is not None:
        reads["x"] = sig_in
    state = create_state(**process.state)
    model.sig[process].update(state)
    reads |= remove_frozen_state(model, state, process.persistent_state)
    writes: dict[str, Any] = {f"{mode}s": {"output": sig_out}}
    model.add_op(
        SimKernel(
            process.kernel,
            reads=reads,
            state=state,
            options=process.options,
            model=model,
            seed=process.seed,
            period=get_step_period(process.step_duration, model.dt),
            phase=process.phase,
            **writes,
        )
    )
    return sig_out


class KernelNeuronType(nengo.neurons.NeuronType):
    """Base of neuron types whose time step is the static method `kernel`.

    `kernel(current, **state)` returns a dict with "output" and the next value of each variable
    in the class's `state`. It also receives any of `dt`, `step`, `key` and the declared
    parameters that it names. Subclasses inherit or define `rates` for solving decoders.
    `persistent_state` names the variables that are learned, as for `KernelProcess`.
    """

    kernel: ClassVar[Kernel]
    persistent_state: tuple[str, ...] = ()


@Builder.register(KernelNeuronType)
def build_kernel_neurons(model: Model, neuron_type: KernelNeuronType, neurons: Any) -> None:
    kernel = type(neuron_type).kernel
    seed = model.seeds[neurons.ensemble]
    # The generator equals that of stock neuron types, and so do the initial voltages.
    state = create_state(**neuron_type.make_state(neurons.size_in, np.random.RandomState(seed + 1)))
    signals = model.sig[neurons]
    signals.update(state)
    reads = remove_frozen_state(model, state, neuron_type.persistent_state) | {"current": signals["in"]}
    model.add_op(
        op := SimKernel(
            kernel,
            reads=reads | create_parameter_signals(kernel, neuron_type, model.dt),
            sets={"output": signals["out"]},
            state=state,
            model=model,
            seed=seed if "key" in get_parameter_names(kernel) else None,
        )
    )
    if "seed" in op.arguments:
        signals["seed"] = op.arguments["seed"]


def prepare_rule_signals(model: Model, rule: Any) -> tuple[Signal, Signal]:
    """Return the weights and a new input signal of a rule that updates its weights in place.

    Removes Nengo's dense `weights += delta` operator.
    """
    connection = rule.connection
    if isinstance(connection.learning_rule_type, list | dict):
        raise BuildError(f"{rule.learning_rule_type} must be the only rule of {connection}")
    delta = model.sig[rule].pop("delta")
    model.operators.remove(next(op for op in reversed(model.operators) if isinstance(op, Copy) and op.src is delta))
    weights = model.sig[connection]["weights"]
    weights.readonly = False
    rule_input = model.sig[rule]["in"] = Signal(shape=rule.size_in, name="rule.in")
    model.add_op(Reset(rule_input))
    return weights, rule_input


class KernelRuleType(LearningRuleType):
    """Base of learning rules whose time step is the static method `kernel`.

    `kernel(weights, pre, **state)` returns a dict with the next "weights" and the next value of
    each state array. `pre` is the unfiltered output of the presynaptic neurons. The kernel also
    receives any of `x` (the rule's input), `post` (the connection's output), `dt`, `step`, `key`
    and the declared parameters that it names. State arrays can be listed in `probeable`, and
    in `persistent_state` if they are learned, as for `KernelProcess`.
    """

    modifies = "decoders"
    persistent_state: tuple[str, ...] = ()
    kernel: ClassVar[Kernel]

    def make_state(self, weight_shape: tuple[int, ...]) -> Mapping[str, ArrayLike]:
        """Return the initial state arrays for weights of shape (post, pre)."""
        return {}

    def get_period(self, dt: float) -> int:
        """Return the number of time steps of `dt` seconds per call of the kernel, which is on the last of them."""
        return 1


@Builder.register(KernelRuleType)
def build_kernel_rule(model: Model, rule_type: KernelRuleType, rule: Any) -> None:
    kernel, connection = type(rule_type).kernel, rule.connection
    weights, rule_input = prepare_rule_signals(model, rule)
    pre = model.sig[connection]["in"]
    if isinstance(connection.pre_obj, nengo.ensemble.Neurons):
        pre = nengo.builder.connection.slice_signal(model, pre, connection.pre_slice)
    available = {"pre": pre, "x": rule_input, "post": model.sig[connection]["weighted"]}
    names = get_parameter_names(kernel)
    state = create_state(**rule_type.make_state(weights.shape))
    model.sig[rule].update(state)
    reads = {name: signal for name, signal in available.items() if name in names}
    model.add_op(
        SimKernel(
            kernel,
            reads=reads | create_parameter_signals(kernel, rule_type, model.dt),
            state={"weights": weights} | state,
            model=model,
            seed=model.seeds[connection] if "key" in names else None,
            period=rule_type.get_period(model.dt),
        )
    )
