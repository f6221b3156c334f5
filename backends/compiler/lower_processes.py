"""Lowerings of the clock, the synapses and the input processes."""

from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from nengo.builder import Model, Operator, Signal
from nengo.builder.operator import Copy, TimeUpdate
from nengo.builder.processes import SimProcess
from nengo.processes import FilteredNoise
from numpy.typing import NDArray

from nengo_rl.backends.compiler.tables import SimTable, has_table
from nengo_rl.backends.internals.nengo_api import get_state_space, get_triangle_taps
from nengo_rl.backends.kernel import Arrays, SimKernel, create_constants

LINEAR_FILTERS = (nengo.LinearFilter, nengo.Lowpass, nengo.Alpha)


def compute_time(step: Array, dt: Array) -> Arrays:
    return {"time": step.astype(dt.dtype) * dt}


def lower_time_update(op: TimeUpdate, model: Model) -> list[Operator]:
    """The loop supplies the step counter."""
    return [
        SimKernel(
            compute_time, reads=create_constants(dt=model.dt), sets={"time": op.time}, model=model, is_inlined=True
        )
    ]


def scale_input(x: Array, d: Array) -> Arrays:
    return {"output": d * x}


def filter_first_order(x: Array, output: Array, leak: Array, b: Array) -> Arrays:
    """y += b x - leak y. Passing leak = 1 - a keeps long time constants accurate in float32."""
    return {"output": output + (b * x - leak * output)}


def filter_state_space(x: Array, X: Array, A: Array, B: Array, C: Array, D: Array, has_feedthrough: bool) -> Arrays:
    """X' = A X + B x. The output is C X + D x, or, as in Nengo, C X' when D = 0."""
    next_state = jnp.stack([sum((a * row for a, row in zip(A[i], X, strict=True)), B[i] * x) for i in range(len(A))])
    rows = X if has_feedthrough else next_state
    return {"X": next_state, "output": sum((c * row for c, row in zip(C, rows, strict=True)), D * x)}


def filter_triangle(x: Array, Y: Array, X: Array, Xi: Array, first_tap: Array, tap_step: Array) -> Arrays:
    """Finite impulse response with linearly decreasing taps; X is a ring buffer of inputs."""
    output = Y + first_tap * x - X.sum(axis=0)
    index = (Xi + 1) % len(X)
    return {"output": output, "Y": output, "Xi": index, "X": X.at[index[0].astype(int)].set(tap_step * x)}


@lru_cache(maxsize=256)
def discretize_filter(synapse: nengo.LinearFilter, dt: float) -> tuple[NDArray, ...]:
    return tuple(np.asarray(matrix, float) for matrix in get_state_space(synapse, dt))


def lower_synapse(synapse: Any, x: Signal, y: Signal, op: SimProcess, dt: float) -> list[Operator] | None:
    """Return operators that set `y` to the filtered `x`, using the state signals of `op`."""
    outputs = {"output": y}
    if type(synapse) is nengo.synapses.Triangle:
        first_tap, tap_step = get_triangle_taps(synapse, dt)
        reads = {"x": x} | create_constants(first_tap=first_tap, tap_step=tap_step)
        return [SimKernel(filter_triangle, reads=reads, sets=outputs, state=op.state)]
    if type(synapse) not in LINEAR_FILTERS:
        return None
    A, B, C, D = discretize_filter(synapse, dt)
    if A.size == 0:
        if D.item() == 1:
            return [Copy(x, y)]
        return [SimKernel(scale_input, reads={"x": x} | create_constants(d=D.item()), sets=outputs)]
    if A.size == 1 and D.item() == 0:
        reads = {"x": x} | create_constants(leak=1 - A.item(), b=(C * B).item())
        if op.mode == "update":
            return [SimKernel(filter_first_order, reads=reads, state=outputs)]
        return [SimKernel(filter_first_order, reads=reads, state={"output": op.state["X"]}), Copy(op.state["X"], y)]
    reads = {"x": x} | create_constants(A=A, B=B.ravel(), C=C.ravel(), D=D.item())
    options = {"has_feedthrough": D.item() != 0}
    return [SimKernel(filter_state_space, reads=reads, sets=outputs, state=op.state, options=options)]


def lower_process(op: SimProcess, model: Model) -> list[Operator] | None:
    process = op.process
    output = Signal(shape=op.output.shape, name="increment") if op.mode == "inc" else op.output
    operators: list[Operator] | None
    if op.input is not None:
        operators = lower_synapse(process, op.input, output, op, model.dt)
    elif not has_table(process):
        return None
    elif isinstance(process, FilteredNoise):
        noise = Signal(shape=output.shape, name="noise")
        operators = lower_synapse(process.synapse, noise, output, op, model.dt)
        operators = operators and [SimTable(noise, op), *operators]
    else:
        operators = [SimTable(output, op)]
    return operators and operators + ([Copy(output, op.output, inc=True)] if op.mode == "inc" else [])
