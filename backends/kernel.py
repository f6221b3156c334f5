"""The Nengo operator that runs a pure JAX function on every simulator."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from nengo.builder import Model, Operator, Signal
from nengo.exceptions import BuildError, SimulationError
from nengo.rc import rc
from numpy.typing import ArrayLike

from nengo_rl.backends.devices import check_not_forked, get_device

type Arrays = dict[str, jax.Array]
type Kernel = Callable[..., Mapping[str, Any]]
type Signals = Mapping[str, Signal]

MAX_SEED = 2**31 - 1


def create_signal(value: ArrayLike, name: str, *, readonly: bool = False) -> Signal:
    """Return a Signal of dtype int32 for an integer `value`, and of Nengo's float dtype otherwise."""
    array = np.asarray(value)
    dtype = np.int32 if array.dtype.kind in "iub" else rc.float_dtype
    return Signal(array.astype(dtype), name=name, readonly=readonly)


def create_constants(**values: ArrayLike) -> dict[str, Signal]:
    """Return one read-only Signal per value. Constants are arguments of the compiled program."""
    return {name: create_signal(value, name, readonly=True) for name, value in values.items()}


def create_state(**values: ArrayLike) -> dict[str, Signal]:
    """Return one writable Signal per initial value."""
    return {name: create_signal(value, name) for name, value in values.items()}


def get_step_period(duration: float | None, dt: float) -> int:
    """Return the number of time steps of `dt` seconds in `duration` seconds; 1 for None."""
    if duration is None:
        return 1
    period = round(duration / dt)
    if period < 1 or abs(period * dt - duration) > 1e-6 * duration:
        raise BuildError(f"step_duration={duration} must be an integer multiple of dt={dt}")
    return period


def get_phase_step(phase: float, period: int) -> int:
    """Return the index of the time step that contains the fraction `phase` of a period."""
    return min(int(phase * period), period - 1)


@cache
def get_parameter_names(kernel: Kernel) -> frozenset[str]:
    return frozenset(inspect.signature(kernel).parameters)


def convert_result(value: Any, shape: tuple[int, ...], dtype: type) -> jax.Array:
    array_type = jax.typeof(value) if isinstance(value, jax.Array) else None
    if (
        array_type
        and not array_type.weak_type
        and (array_type.shape, array_type.dtype) == (shape, jnp.result_type(dtype))
    ):
        return value
    return jnp.broadcast_to(jnp.asarray(value).astype(dtype), shape)


@dataclass(frozen=True)
class BoundKernel:
    """A kernel with its static options. Equal instances are merged and share one compilation."""

    kernel: Kernel
    options: tuple[tuple[str, Hashable], ...]
    result_types: tuple[tuple[str, tuple[int, ...], type], ...]
    period: int
    phase_step: int
    is_inlined: bool
    is_elementwise: bool

    def __call__(self, arguments: Arrays) -> Arrays:
        arguments = dict(arguments)
        step = arguments.get("step", 0)
        if "seed" in arguments:
            seed, counter = arguments.pop("seed"), jnp.asarray(step)
            if counter.dtype.itemsize == 8:  # The high word selects another stream.
                seed ^= (counter >> 32).astype(np.int32) * np.int32(0x1E3779B1)
            key_data = jnp.stack([seed.astype(np.uint32), counter.astype(np.uint32)])
            arguments["key"] = jax.random.wrap_key_data(key_data, impl="philox4x32")
        if "step" not in get_parameter_names(self.kernel):
            arguments.pop("step", None)
        if self.period == 1:
            return self._compute_results(arguments)
        held = {name: arguments.pop(f"held_{name}") for name, _, _ in self.result_types if f"held_{name}" in arguments}
        previous = {name: (arguments | held)[name] for name, _, _ in self.result_types}
        is_due = (step - 1) % self.period == self.phase_step
        results = jax.lax.cond(is_due, lambda: self._compute_results(arguments), lambda: previous)
        return results | {f"held_{name}": results[name] for name in held}

    def _compute_results(self, arguments: Arrays) -> Arrays:
        results = self.kernel(**arguments, **dict(self.options))
        if missing_names := [name for name, _, _ in self.result_types if name not in results]:
            raise BuildError(f"Kernel {self.kernel.__name__} must also return {missing_names}")
        return {name: convert_result(results[name], shape, dtype) for name, shape, dtype in self.result_types}


@cache
def compile_kernel(function: BoundKernel) -> Callable[[Mapping[str, Any]], Arrays]:
    return jax.jit(function.__call__, in_shardings=jax.sharding.make_single_device_sharding(get_device("cpu")))


class SimKernel(Operator):
    """Operator that calls `kernel(**reads, **state, **options)`, which returns a dict of arrays.

    The dict has one entry per name in `sets`, `incs`, `updates` and `state`. The first three
    have Nengo's meanings; `state` signals are read and then updated. Setting an integer state
    named `stop_flag` ends the compiled simulator's current run after this time step.

    Args:
        model: Supplies the time step counter. Required for `seed`, for `period`, and for a
            kernel that has a `step` parameter, which receives the counter (from 1).
        options: Hashable values that are fixed at compile time.
        seed: If given, the kernel receives `key`, a JAX key derived from (seed, step).
        period: The kernel runs once in this many time steps. Its results are held in between.
        phase: The fraction of the period at which it runs; 1 is the last time step.
        is_inlined: The kernel is cheap enough to be recomputed in each of its consumers.
        is_elementwise: All results have one shape, and each element depends on that of each argument
            alone. On a CPU, one loop then computes them all.
        error_message: If given, the kernel has the integer state `error_flag`. Once that is
            nonzero, the simulator raises a SimulationError with this message.
        linear_in: Name of an argument whose being zero makes every increment zero.
    """

    def __init__(
        self,
        kernel: Kernel,
        *,
        reads: Signals | None = None,
        sets: Signals | None = None,
        incs: Signals | None = None,
        updates: Signals | None = None,
        state: Signals | None = None,
        options: Mapping[str, Hashable] | None = None,
        model: Model | None = None,
        seed: int | None = None,
        period: int = 1,
        phase: float = 1.0,
        is_inlined: bool = False,
        is_elementwise: bool = False,
        error_message: str | None = None,
        linear_in: str | None = None,
    ) -> None:
        super().__init__(tag=kernel.__name__)
        reads, sets, incs, updates, state = (dict(signals or {}) for signals in (reads, sets, incs, updates, state))
        self.error_message = error_message
        if error_message is not None:
            state |= create_state(error_flag=0)
        results = sets | incs | updates | state
        result_types = tuple(
            (name, signal.shape, np.int32 if signal.dtype.kind in "iu" else float) for name, signal in results.items()
        )
        if period > 1:
            state |= create_state(**{f"held_{name}": signal.initial_value for name, signal in (sets | updates).items()})
        results |= state
        if seed is not None or period > 1 or "step" in get_parameter_names(kernel):
            if model is None:
                raise BuildError(f"Kernel {self.tag} needs the step counter; pass model")
            reads["step"] = model.step
        if seed is not None:
            state["seed"] = create_signal(seed, "seed")
        self.increment_names = frozenset(incs)
        self.linear_in = linear_in
        self.function = BoundKernel(
            kernel,
            tuple((options or {}).items()),
            result_types,
            period,
            get_phase_step(phase, period),
            is_inlined,
            is_elementwise and period == 1,
        )
        self.reads, self.sets = list(reads.values()), list(sets.values())
        self.incs, self.updates = list(incs.values()), [*updates.values(), *state.values()]
        indices = {signal: index for index, signal in reversed(list(enumerate(self.all_signals)))}
        self._argument_indices, self._result_indices = (
            {name: indices[signal] for name, signal in signals.items()} for signals in (reads | state, results)
        )

    @property
    def arguments(self) -> dict[str, Signal]:
        return self._resolve_signals(self._argument_indices)

    @property
    def results(self) -> dict[str, Signal]:
        return self._resolve_signals(self._result_indices)

    def _resolve_signals(self, indices: Mapping[str, int]) -> dict[str, Signal]:
        """Look signals up in `all_signals`, because Nengo's optimizer replaces them there."""
        signals = self.all_signals
        return {name: signals[index] for name, index in indices.items()}

    def check_error_flag(self, read_signal: Callable[[Signal], Any]) -> None:
        if self.error_message is not None and np.any(read_signal(self.results["error_flag"])):
            raise SimulationError(self.error_message)

    def make_step(self, signals: Any, dt: float, rng: Any) -> Callable[[], None]:
        function = compile_kernel(self.function)
        arguments = {
            name: jax.device_put(signals[signal], get_device("cpu")) if signal.readonly else signals[signal]
            for name, signal in self.arguments.items()
        }
        targets = {name: signals[signal] for name, signal in self.results.items()}

        def step_kernel() -> None:
            check_not_forked()
            # Results can alias the arguments, so all are copied before the first write.
            results = {name: np.array(value) for name, value in function(arguments).items()}
            for name, value in results.items():
                if name in self.increment_names:
                    targets[name] += value
                else:
                    targets[name][...] = value
            self.check_error_flag(signals.__getitem__)

        return step_kernel
