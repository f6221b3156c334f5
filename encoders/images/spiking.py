"""The state regressor as a network of spiking neurons."""

import warnings
from collections.abc import Mapping

import nengo
import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.dl_compat import load_nengo_dl
from nengo_rl.backends.simulator import Simulator
from nengo_rl.encoders.images.regressor import Samples, StateRegressor, score_estimates

MAX_SCORED_SAMPLES = 1000


def flatten_inputs(regressor: StateRegressor, observation: Mapping[str, NDArray]) -> NDArray:
    """Return the vector for `SpikingRegressor.input`, for one observation or a batch."""
    inputs = regressor.prepare_inputs(observation["frames"], observation["actions"])
    return np.concatenate([array.reshape(*observation["actions"].shape[:-1], -1) for array in inputs], axis=-1)


class SpikingRegressor(nengo.Network):
    """A `StateRegressor` whose ReLU units `nengo_dl.Converter` has replaced with spiking neurons.

    Its connections have no synapses: the estimate comes from the spike counts of one time step,
    so `dt` should be the duration of an environment step.

    Args:
        max_rate: The rate of each layer's most active neuron, in Hz.

    Attributes:
        input: Input for the flattened channels, followed by the actions if the regressor reads them.
        output: Output: the estimated state.
    """

    def __init__(self, regressor: StateRegressor, max_rate: float, label: str = "Spiking regressor") -> None:
        super().__init__(label, regressor.seed)
        gains = {
            layer: max_rate / peak
            for layer, peak in zip(regressor.convolutions, regressor.peak_activations, strict=True)
        }
        with self, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'Node.size_out' is being overwritten")
            converter = load_nengo_dl().Converter(
                regressor.model,
                allow_fallback=False,
                swap_activations={nengo.RectifiedLinear(): nengo.SpikingRectifiedLinear()},
                scale_firing_rates=gains,
            )
            nodes = [converter.inputs[tensor] for tensor in regressor.model.inputs]
            self.input = nengo.Node(size_in=sum(node.size_out for node in nodes), label="pixels")
            self.output = nengo.Node(size_in=regressor.state_size, label="estimate")
            start = 0
            for node in nodes:  # The converter makes constant inputs and probes the output.
                size = node.size_out
                node.output, node.size_in, node.size_out = None, size, size
                nengo.Connection(self.input[start : start + size], node, synapse=None)
                start += size
            nengo.Connection(converter.net.probes.pop().target, self.output, synapse=None)


def score_spiking_regressor(
    regressor: StateRegressor, samples: Samples, max_rate: float, dt: float
) -> dict[str, list[float | None]]:
    """Return the errors of the spiking regressor on the first MAX_SCORED_SAMPLES samples."""
    count = min(len(samples.states), MAX_SCORED_SAMPLES)

    def present_sample(t: float) -> NDArray:
        index = round(t / dt) - 1
        return flatten_inputs(
            regressor, {"frames": samples.frames[samples.stacks[index]], "actions": samples.actions[index]}
        )

    with nengo.Network(seed=0) as model:
        network = SpikingRegressor(regressor, max_rate)
        nengo.Connection(nengo.Node(present_sample, size_out=network.input.size_in), network.input, synapse=None)
        probe = nengo.Probe(network.output)
    with Simulator(model, dt=dt, progress_bar=False) as simulator:
        simulator.run_steps(count)
    return score_estimates(simulator.data[probe], samples.states[:count])
