"""Lowerings of Nengo's learning rules. Each kernel returns the weight change of one time step."""

import jax.numpy as jnp
from jax import Array
from nengo.builder import Model, Operator, Signal
from nengo.builder.learning_rules import SimBCM, SimOja, SimPES, SimRLS, SimVoja
from numpy.typing import ArrayLike

from nengo_rl.backends.kernel import Arrays, Kernel, SimKernel, create_constants


def create_rule(kernel: Kernel, op: Operator, reads: dict[str, Signal], **constants: ArrayLike) -> list[Operator]:
    return [SimKernel(kernel, reads=reads | create_constants(**constants), updates={"delta": op.delta})]


def compute_pes(pre: Array, error: Array, rate: Array) -> Arrays:
    """delta = -rate error pre^T, with rate = learning_rate dt / presynaptic neuron count."""
    return {"delta": jnp.outer(-rate * error, pre)}


def lower_pes(op: SimPES, model: Model) -> list[Operator]:
    rate = op.learning_rate * model.dt / op.pre_filtered.size
    return create_rule(compute_pes, op, {"pre": op.pre_filtered, "error": op.error}, rate=rate)


def compute_bcm(pre: Array, post: Array, theta: Array, rate: Array) -> Arrays:
    """delta = rate (post (post - theta)) pre^T, with rate = learning_rate dt."""
    return {"delta": jnp.outer(rate * post * (post - theta), pre)}


def lower_bcm(op: SimBCM, model: Model) -> list[Operator]:
    reads = {"pre": op.pre_filtered, "post": op.post_filtered, "theta": op.theta}
    return create_rule(compute_bcm, op, reads, rate=op.learning_rate * model.dt)


def compute_oja(pre: Array, post: Array, weights: Array, rate: Array, beta: Array) -> Arrays:
    """delta_ij = rate post_i (pre_j - beta post_i weights_ij)."""
    return {"delta": (rate * post)[:, None] * (pre - (beta * post)[:, None] * weights)}


def lower_oja(op: SimOja, model: Model) -> list[Operator]:
    reads = {"pre": op.pre_filtered, "post": op.post_filtered, "weights": op.weights}
    return create_rule(compute_oja, op, reads, rate=op.learning_rate * model.dt, beta=float(op.beta))


def compute_voja(pre: Array, post: Array, encoders: Array, gate: Array, rate: Array, scale: Array) -> Arrays:
    """delta_ij = rate gate post_i (scale_i pre_j - encoders_ij)."""
    return {"delta": (rate * gate * post)[:, None] * (jnp.outer(scale, pre) - encoders)}


def lower_voja(op: SimVoja, model: Model) -> list[Operator]:
    reads = {
        "pre": op.pre_decoded,
        "post": op.post_filtered,
        "encoders": op.scaled_encoders,
        "gate": op.learning_signal,
    }
    return create_rule(compute_voja, op, reads, rate=op.learning_rate * model.dt, scale=op.scale)


def compute_rls(pre: Array, error: Array, inverse_covariance: Array) -> Arrays:
    """With k = P pre / (1 + pre^T P pre): delta = -error k^T and P -= P pre k^T."""
    projection = inverse_covariance @ pre
    gain = projection / (1 + pre @ projection)
    return {
        "delta": -jnp.outer(error, gain),
        "inverse_covariance": inverse_covariance - jnp.outer(projection, gain),
    }


def lower_rls(op: SimRLS, model: Model) -> list[Operator]:
    reads, state = {"pre": op.pre_filtered, "error": op.error}, {"inverse_covariance": op.inv_gamma}
    return [SimKernel(compute_rls, reads=reads, updates={"delta": op.delta}, state=state)]
