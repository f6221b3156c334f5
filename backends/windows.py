"""Windows: the time steps of one environment step."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from nengo.builder import Model, Signal

from nengo_rl.backends.kernel import Arrays, SimKernel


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
