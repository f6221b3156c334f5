"""Windows: the time steps of one environment step."""

import jax.numpy as jnp
import nengo
from jax import Array
from jax.typing import ArrayLike
from nengo.builder import Builder, Model, Signal
from nengo.builder.operator import Copy

from nengo_rl.backends.kernel import Arrays, SimKernel, get_step_period


def is_at_phase(step: Array, phase: ArrayLike, step_duration: Array, dt: Array) -> Array:
    """Return whether time step `step` (from 1) contains the fraction `phase` of its window."""
    period = jnp.round(step_duration / dt).astype(int)
    return (step - 1) % period == jnp.minimum(jnp.floor(phase * period), period - 1)


def average_window(total: Array, rates: Array, step: Array, period: int) -> Arrays:
    """Sum rates / period since the start of the window: at its end, the mean rate in Hz."""
    total = jnp.where((step - 1) % period == 0, 0, total) + rates / period
    return {"output": total, "total": total}


def build_window_mean(model: Model, rates: Signal, period: int) -> Signal:
    """Return a signal that, at the end of each `period` steps, has the mean of `rates` over them."""
    if period == 1:
        return rates
    output, total = (Signal(shape=rates.shape, name=name) for name in ("window_mean", "window_total"))
    model.add_op(
        SimKernel(
            average_window,
            reads={"rates": rates},
            sets={"output": output},
            state={"total": total},
            options={"period": period},
            model=model,
        )
    )
    return output


class WindowMean(nengo.Process):
    """Node output that, at the end of each `step_duration` seconds, is the mean input over them."""

    step_duration = nengo.params.NumberParam("step_duration", low=0, low_open=True, readonly=True)

    def __init__(self, size: int, step_duration: float) -> None:
        super().__init__(default_size_in=size, default_size_out=size)
        self.step_duration = step_duration


@Builder.register(WindowMean)
def build_window_process(model: Model, process: WindowMean, sig_in: Signal, sig_out: Signal, mode: str) -> Signal:
    model.add_op(Copy(build_window_mean(model, sig_in, get_step_period(process.step_duration, model.dt)), sig_out))
    return sig_out
