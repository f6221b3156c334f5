"""A neuron type and a learning rule, each one JAX kernel that runs on all three simulators."""

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from nengo.params import NumberParam

import nengo_rl


class SmoothedRate(nengo_rl.KernelNeuronType, nengo.RectifiedLinear):
    """Neurons whose rate follows a rectified current with the time constant `tau`."""

    state = {"rate": nengo.dists.Choice([0])}  # noqa: RUF012
    tau = NumberParam("tau", low=0, low_open=True, readonly=True)

    def __init__(self, tau=0.005):
        super().__init__()
        self.tau = tau

    @staticmethod
    def kernel(current, rate, dt, tau):
        rate += -jnp.expm1(-dt / tau) * (jax.nn.relu(current) - rate)
        return {"output": rate, "rate": rate}


class NormalizedDelta(nengo_rl.KernelRuleType):
    """The delta rule, with a step size that does not depend on the firing rates."""

    def __init__(self, learning_rate=0.05):
        super().__init__(learning_rate, size_in="post")

    @staticmethod
    def kernel(weights, pre, x, learning_rate):
        return {"weights": weights - learning_rate * jnp.outer(x, pre) / (pre @ pre + 1)}


with nengo.Network(seed=0) as model:
    target = nengo.Node(lambda t: np.sin(2 * np.pi * t))
    cells = nengo.Ensemble(50, 1, neuron_type=SmoothedRate())
    output, error = nengo.Node(size_in=1), nengo.Node(size_in=1)
    nengo.Connection(target, cells, synapse=None)
    connection = nengo.Connection(
        cells.neurons, output, transform=np.zeros((1, 50)), learning_rule_type=NormalizedDelta()
    )
    nengo.Connection(output, error, synapse=None)
    nengo.Connection(target, error, transform=-1, synapse=None)
    nengo.Connection(error, connection.learning_rule, synapse=None)
    error_probe, output_probe = nengo.Probe(error), nengo.Probe(output)

if __name__ == "__main__":
    with nengo_rl.Simulator(model, progress_bar=False) as simulator:
        simulator.run(5)
    print("Mean error in the last second:", np.abs(simulator.data[error_probe][-1000:]).mean())
