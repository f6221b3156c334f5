"""The kernel that turns a TD error into the inputs of a critic's and an actor's `ThreeFactorTrace` rules.

The step sizes follow Intentional-AC (Sharifnassab et al.): a rate states the intended change of the output.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.learning_rules.three_factor import CONTROL_SIZE

STEP_INPUT_SIZE = 5
MIN_SQUARE_WEIGHT = 1e-3
MAX_NORMALIZED_ERROR = 10.0
INPUT_FACTORS = (1.5, 2.0)  # The step sizes of the critic's and the actor's input weights, relative to the readout's.
# Per neuron. A confident softmax has almost no gradient, and would otherwise take ever larger steps.
MIN_GAUSSIAN_DIVISOR, MIN_SOFTMAX_DIVISOR = 0.5, 8.0
CRITIC_ANNEALING_FACTOR = 2.0  # The critic's rate decays this many times more slowly than the actor's.


def compute_step_sizes(
    x: Array,
    step_count: Array,
    error_count: Array,
    error_magnitude: Array,
    discounted_return: Array,
    return_mean: Array,
    return_deviation: Array,
    gradient_norms: Array,
    discount: Array,
    rates: Array,
    trace_decays: Array,
    annealing_steps: Array,
    min_divisors: Array,
) -> Arrays:
    """Output the first CONTROL_SIZE inputs of each connection's rule.

    x = [delta, is_transition, learning scale, retention, reward, *norms of each connection]. The connections
    are the critic's input and readout, the actor's input and readout, and any others of the actor. Arrays of
    two elements are the critic's and the actor's. The factor k is INPUT_FACTORS for the inputs, the standard
    deviation of the discounted return for the critic's readout, which is in units of reward, and otherwise 1.

    step size = k rate u / max(sqrt(mean(sum(k gradient norms)) sum(k trace norms)), minimum), within each head
    u = delta for the critic, clip(delta / mean(|delta|)) for the actor
    rate = initial rate / sqrt(1 + step_count / annealing_steps)
    """
    error, is_transition, scale, retention, reward = x[:STEP_INPUT_SIZE]
    is_learning = is_transition * scale > 0
    error_count = retention * error_count
    weight = is_learning / (error_count + 1)
    error_magnitude += weight * (jnp.abs(error) - error_magnitude)
    discounted_return = is_transition * (retention * discount * discounted_return + reward)
    change = discounted_return - return_mean
    return_deviation = jnp.sqrt(1 - weight) * jnp.hypot(return_deviation, jnp.sqrt(weight) * change)
    normalized_error = error / jnp.maximum(error_magnitude, 1e-30)
    errors = jnp.stack([error, jnp.clip(normalized_error, -MAX_NORMALIZED_ERROR, MAX_NORMALIZED_ERROR)])

    norms = x[STEP_INPUT_SIZE:].reshape(-1, 2)
    indices = np.arange(len(norms))
    head_indices, is_readout = np.minimum(indices // 2, 1), np.isin(indices, (1, 3))
    fixed_factors = np.select([indices == 0, indices == 2], INPUT_FACTORS, 1.0)
    factors = jnp.where(indices == 1, jnp.maximum(return_deviation, error_magnitude), fixed_factors)
    trace_decays *= discount
    weights = (head_indices == np.arange(2)[:, None]) * factors
    new_norms, trace_norms = (weights[:, :, None] * norms).sum(axis=1).T
    gradient_norms += is_learning * jnp.maximum(1 / (step_count + 1), 1 - trace_decays) * (new_norms - gradient_norms)

    annealing = 1 + step_count / (annealing_steps * np.array([CRITIC_ANNEALING_FACTOR, 1]))
    rates *= is_transition * scale / jnp.sqrt(annealing)
    divisors = jnp.maximum(jnp.sqrt(gradient_norms) * jnp.sqrt(trace_norms), min_divisors)
    step_sizes = jnp.where(divisors > 0, rates * errors / divisors, 0)
    columns = (
        factors * step_sizes[head_indices],
        rates[head_indices],
        is_transition * trace_decays[head_indices],
        jnp.full(len(norms), (scale > 0) * jnp.maximum(1 / (step_count + is_learning + 1), MIN_SQUARE_WEIGHT)),
        is_readout * (1 - retention),
    )
    return {
        "output": jnp.stack(columns, axis=1).ravel(),
        "step_count": step_count + is_learning,
        "error_count": error_count + is_learning,
        "error_magnitude": error_magnitude,
        "discounted_return": discounted_return,
        "return_mean": return_mean + weight * change,
        "return_deviation": return_deviation,
        "gradient_norms": gradient_norms,
    }


def create_step_size_process(
    connection_count: int,
    head_size: int,
    rates: tuple[float, float],
    discount: float,
    trace_decays: tuple[float, float],
    annealing_steps: float,
    step_duration: float,
    *,
    is_softmax: bool = False,
) -> KernelProcess:
    constants = {"rates": rates, "discount": discount, "trace_decays": trace_decays, "annealing_steps": annealing_steps}
    constants["min_divisors"] = (0, head_size * (MIN_SOFTMAX_DIVISOR if is_softmax else MIN_GAUSSIAN_DIVISOR))
    state = {"step_count": 0, "error_count": 0, "gradient_norms": np.zeros(2)}
    state |= dict.fromkeys(("error_magnitude", "return_mean", "return_deviation"), 0.0)
    return KernelProcess(
        compute_step_sizes,
        STEP_INPUT_SIZE + 2 * connection_count,
        CONTROL_SIZE * connection_count,
        constants={name: np.array(value, float) for name, value in constants.items()},
        state=state | {"discounted_return": 0.0},
        persistent_state=tuple(state),
        step_duration=step_duration,
    )
