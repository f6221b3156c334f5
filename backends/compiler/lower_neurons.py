"""Lowerings of Nengo's neuron types. Currents are in units of the threshold; outputs in Hz."""

import copy
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array, lax
from nengo.builder import Model, Operator
from nengo.builder.neurons import SimNeurons

from nengo_rl.backends.internals.nengo_api import get_parameter_values
from nengo_rl.backends.kernel import MAX_SEED, Arrays, Kernel, SimKernel, create_constants, get_parameter_names

MAX_SHORT_STEP = 1 / 16  # As a fraction of tau_rc.
SERIES_LENGTHS = {"float32": (5, 3), "float64": (9, 6)}


def step_rectified_linear(current: Array, amplitude: Array) -> Arrays:
    return {"output": amplitude * jnp.maximum(current, 0)}


def step_regular_spiking(current: Array, voltage: Array, dt: Array, amplitude: Array) -> Arrays:
    """dv/dt = J, with one spike per unit of v."""
    voltage += current * dt
    spike_count = jnp.floor(voltage)
    return {"output": amplitude / dt * spike_count, "voltage": voltage - spike_count}


def step_spiking_rectified_linear(current: Array, voltage: Array, dt: Array, amplitude: Array) -> Arrays:
    return step_regular_spiking(jnp.maximum(current, 0), voltage, dt, amplitude)


def step_sigmoid(current: Array, tau_ref: Array) -> Arrays:
    return {"output": jax.nn.sigmoid(current) / tau_ref}


def step_tanh(current: Array, tau_ref: Array) -> Arrays:
    return {"output": jnp.tanh(current) / tau_ref}


def step_lif_rate(current: Array, tau_rc: Array, tau_ref: Array, amplitude: Array) -> Arrays:
    """rate = 1 / (tau_ref + tau_rc ln(J / (J - 1))) for J > 1."""
    interval = tau_ref + tau_rc * jnp.log1p(1 / jnp.maximum(current - 1, 1e-30))
    return {"output": jnp.where(current > 1, amplitude / interval, 0)}


def evaluate_polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Return the sum of coefficients[i] x^i."""
    total = lax.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = lax.add(lax.mul(total, x), np.asarray(coefficient, x.dtype))
    return total


def step_lif(
    current: Array,
    voltage: Array,
    refractory_time: Array,
    dt: Array,
    tau_rc: Array,
    tau_ref: Array,
    inverse_tau_rc: Array,
    min_voltage: Array,
    spike_height: Array,
    is_step_short: bool,
) -> Arrays:
    """tau_rc dv/dt = J - v, with at most one spike per step and an interpolated spike time.

    As in Nengo, `refractory_time` is measured from the start of the step. If `is_step_short`, the
    series of 1 - exp(-x) and of ln(1 - u) = -2 atanh(u / (2 - u)) reach full precision in few terms.
    """
    refractory_time -= dt
    x = jnp.clip(dt - refractory_time, 0, dt) * inverse_tau_rc
    exponential_terms, logarithm_terms = SERIES_LENGTHS[x.dtype.name]
    if is_step_short:
        gain = x * evaluate_polynomial([(-1) ** n / math.factorial(n + 1) for n in range(exponential_terms)], x)
    else:
        gain = -jnp.expm1(-x)
    voltage = voltage + (current - voltage) * gain
    is_spiking = voltage > 1
    if is_step_short:
        ratio = (voltage - 1) / ((current - 1) + (current - voltage))
        logarithm = ratio * evaluate_polynomial([-2 / (2 * n + 1) for n in range(logarithm_terms)], ratio * ratio)
    else:
        logarithm = jnp.log((current - voltage) / (current - 1))
    return {
        "output": jnp.where(is_spiking, spike_height, 0),
        "voltage": jnp.where(is_spiking, 0, jnp.maximum(voltage, min_voltage)),
        "refractory_time": jnp.where(is_spiking, (tau_ref + dt) + tau_rc * logarithm, refractory_time),
    }


def step_adaptive(
    current: Array, adaptation: Array, tau_n: Array, inc_n: Array, dt: Array, base_kernel: Kernel, **arguments: Any
) -> Arrays:
    """Run `base_kernel` on J - n, with tau_n dn/dt = inc_n output - n."""
    if "dt" in get_parameter_names(base_kernel):
        arguments["dt"] = dt
    results = dict(base_kernel(current - adaptation, **arguments))
    return results | {"adaptation": adaptation + dt / tau_n * (inc_n * results["output"] - adaptation)}


def step_izhikevich(
    current: Array,
    voltage: Array,
    recovery: Array,
    dt: Array,
    tau_recovery: Array,
    coupling: Array,
    reset_voltage: Array,
    reset_recovery: Array,
) -> Arrays:
    """dv/dt = 0.04 v^2 + 5 v + 140 - u + J and du/dt = a (b v - u), in mV and ms; Euler steps."""
    milliseconds = 1000 * dt
    voltage += (0.04 * voltage**2 + 5 * voltage + 140 - recovery + jnp.maximum(current, -30)) * milliseconds
    is_spiking = voltage >= 30
    voltage = jnp.where(is_spiking, reset_voltage, voltage)
    recovery += tau_recovery * (coupling * voltage - recovery) * milliseconds
    return {"output": is_spiking / dt, "voltage": voltage, "recovery": recovery + is_spiking * reset_recovery}


def step_stochastic_spiking(current: Array, key: Array, dt: Array, amplitude: Array) -> Arrays:
    """Round the expected spike count |J| dt stochastically."""
    spike_count = jnp.floor(jnp.abs(current) * dt + jax.random.uniform(key, current.shape))
    return {"output": amplitude / dt * spike_count * jnp.sign(current)}


def step_poisson_spiking(current: Array, key: Array, dt: Array, amplitude: Array) -> Arrays:
    """Draw the spike count from Poisson(|J| dt)."""
    key = jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")  # poisson requires it.
    return {"output": amplitude / dt * jax.random.poisson(key, jnp.abs(current) * dt) * jnp.sign(current)}


KERNELS: dict[type, Kernel] = {
    nengo.RectifiedLinear: step_rectified_linear,
    nengo.SpikingRectifiedLinear: step_spiking_rectified_linear,
    nengo.Sigmoid: step_sigmoid,
    nengo.Tanh: step_tanh,
    nengo.LIFRate: step_lif_rate,
    nengo.LIF: step_lif,
    nengo.AdaptiveLIFRate: step_lif_rate,
    nengo.AdaptiveLIF: step_lif,
    nengo.Izhikevich: step_izhikevich,
    nengo.RegularSpiking: step_regular_spiking,
    nengo.StochasticSpiking: step_stochastic_spiking,
    nengo.PoissonSpiking: step_poisson_spiking,
}


def lower_neurons(op: SimNeurons, model: Model) -> list[Operator] | None:
    neurons = op.neurons
    if type(neurons) not in KERNELS:
        return None
    kernel = KERNELS[type(neurons)]
    options: dict[str, Hashable] = {}
    if kernel is step_lif:
        options["is_step_short"] = bool(model.dt <= MAX_SHORT_STEP * neurons.tau_rc)
    names = get_parameter_names(kernel)
    if isinstance(neurons, nengo.AdaptiveLIF | nengo.AdaptiveLIFRate):
        kernel, options = step_adaptive, options | {"base_kernel": kernel}
        names |= get_parameter_names(step_adaptive)
    values = get_parameter_values(neurons) | {"dt": model.dt}
    if "spike_height" in names:  # XLA would compile a routine for each division.
        values |= {"spike_height": neurons.amplitude / model.dt, "inverse_tau_rc": 1 / neurons.tau_rc}
    constants = create_constants(**{name: float(values[name]) for name in values if name in names})
    rng = op.state_extra.get("rng")
    return [
        SimKernel(
            kernel,
            reads={"current": op.J} | constants,
            sets={"output": op.output},
            state=op.state,
            options=options,
            model=model,
            is_inlined=kernel is step_rectified_linear,
            is_elementwise=True,
            seed=copy.deepcopy(rng).randint(MAX_SEED) if rng else None,
        )
    ]
