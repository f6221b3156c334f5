"""The numbers of spikes and synaptic operations of a training run."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import nengo
import numpy as np
from nengo.builder import Model, Signal
from nengo.builder.operator import ElementwiseInc
from numpy.typing import NDArray

from nengo_rl.envs.driver import IS_TRANSITION
from nengo_rl.runtime.network import AgentNetwork
from nengo_rl.runtime.recording.spikes import get_spike_area
from nengo_rl.runtime.targets import is_population


def is_spiking(member: Any) -> bool:
    return is_population(member) and member.neuron_type.spiking


def get_owner(end: Any) -> Any:
    return end.ensemble if isinstance(end, nengo.ensemble.Neurons) else end


def count_synapses(ensemble: nengo.Ensemble, outgoing: dict[Any, list[nengo.Connection]], model: Model) -> float:
    """Return the mean number of synapses that one spike of `ensemble` reaches.

    A spike passes through connections without a weight matrix, Nodes and non-spiking neurons. It
    stops at a matrix, where it uses one input's weights, or at a spiking neuron, which counts as one.
    """
    sources, shares, synapse_count = [ensemble], {ensemble: 1.0}, 0.0  # A share is a fraction of the spikes.
    for source in sources:  # The loop appends to the list.
        for connection in outgoing[source]:
            weights, post = model.sig[connection].get("weights"), get_owner(connection.post_obj)
            input_count = ensemble.n_neurons if source is ensemble else model.sig[connection]["in"].size
            input_count /= shares[source]
            if isinstance(connection.transform, nengo.Convolution):
                synapse_count += connection.size_out * weights.size / connection.transform.n_filters / input_count
            elif weights is not None and weights.ndim == 2:
                synapse_count += weights.size / input_count
            elif is_spiking(post):
                neuron_count = post.n_neurons if post is connection.post_obj else 1  # Each encodes every dimension.
                synapse_count += neuron_count * connection.size_out / input_count
            elif post not in sources:
                sources.append(post)
                shares[post] = shares[source] * connection.size_in / connection.pre_obj.size_out
    return synapse_count


class SpikeCounter:
    """Sums the output of a controller's spiking neurons over the environment steps, within the simulator.

    Attributes:
        total: The sum for each neuron, in Hz. Single precision holds it exactly for about 30,000 steps.
    """

    def __init__(self, network: AgentNetwork, ensembles: list[nengo.Ensemble]) -> None:
        self._network, self._ensembles = network, ensembles
        self._offsets = np.cumsum([0, *(ensemble.n_neurons for ensemble in ensembles)])
        network.build_hooks.append(self._build_total)

    def _build_total(self, model: Model) -> None:
        self._model, self.total = model, Signal(shape=(int(self._offsets[-1]),), name="spike_total")
        is_transition = model.sig[self._network.environment.feedback]["out"][IS_TRANSITION : IS_TRANSITION + 1]
        for ensemble, start in zip(self._ensembles, self._offsets.tolist(), strict=False):
            output = model.sig[ensemble.neurons]["out"]
            model.add_op(ElementwiseInc(is_transition, output, self.total[start : start + ensemble.n_neurons]))
        # The compiled simulator stores only those signals that some operator reads.
        model.add_op(ElementwiseInc(is_transition, self.total[:1], Signal(shape=(1,), name="spike_total_reader")))

    @cached_property
    def _synapse_counts(self) -> NDArray:
        outgoing = defaultdict(list)
        for connection in self._network.controller.all_connections:
            outgoing[get_owner(connection.pre_obj)].append(connection)
        return np.array([count_synapses(ensemble, outgoing, self._model) for ensemble in self._ensembles])

    def collect_totals(self, simulator: Any) -> dict[str, float]:
        """Return the spikes and synaptic operations since the last call."""
        total = np.nan_to_num(np.abs(simulator.read_signal(self.total)), posinf=0)  # A diverged run has a summary too.
        sums = np.add.reduceat(total, self._offsets[:-1], dtype=float)
        simulator.write_signals({self.total: np.zeros(self.total.shape)})
        areas = [get_spike_area(ensemble.neuron_type) for ensemble in self._ensembles]
        spike_counts = np.round(sums * self._model.dt / areas)
        return {"spikes": float(spike_counts.sum()), "synaptic_operations": float(spike_counts @ self._synapse_counts)}


def create_spike_counter(network: AgentNetwork) -> SpikeCounter | None:
    """Add a counter to `network`, which is not built yet, if its controller has spiking neurons."""
    ensembles = [ensemble for ensemble in network.controller.all_ensembles if is_spiking(ensemble)]
    return SpikeCounter(network, ensembles) if ensembles else None
