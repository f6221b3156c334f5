"""Models of stock Nengo and nengo-spa objects. `scale` multiplies their neuron counts."""

from collections.abc import Callable

import nengo
import nengo_spa as spa
import numpy as np
from nengo.processes import Piecewise, WhiteSignal


def add_channel(scale: int) -> nengo.Ensemble:
    """A communication channel that PES learns."""
    pre, post, error = (nengo.Ensemble(100 * scale, 2) for _ in range(3))
    nengo.Connection(nengo.Node(WhiteSignal(10, 3, seed=0), size_out=2), pre)
    learned = nengo.Connection(pre, post, transform=np.zeros((2, 2)), learning_rule_type=nengo.PES())
    nengo.Connection(post, error)
    nengo.Connection(pre, error, transform=-1)
    nengo.Connection(error, learned.learning_rule)
    return post


def add_integrator(scale: int) -> nengo.Ensemble:
    memory = nengo.Ensemble(100 * scale, 1)
    nengo.Connection(nengo.Node(Piecewise({0.1: 1, 0.6: 0, 1: -2, 1.5: 0})), memory, transform=0.1, synapse=0.1)
    nengo.Connection(memory, memory, synapse=0.1)
    return memory


def add_convolution(scale: int) -> nengo.Node:
    """Circular convolution of two 64-D vectors."""
    convolution = nengo.networks.CircularConvolution(200 * scale, 64)
    vectors = np.random.default_rng(0).normal(size=(2, 64)) / 8
    for vector, target in zip(vectors, (convolution.input_a, convolution.input_b), strict=True):
        nengo.Connection(nengo.Node(vector), target)
    return convolution.output


def add_action_selection(scale: int) -> nengo.Node:
    """A 32-D state that steps through five symbols; with `scale`, the dimensionality grows."""
    dimensions, symbols = 32 * scale, "ABCDE"
    state = spa.State(dimensions)
    stimulus = spa.Transcode(lambda t: "A" if t < 0.1 else "0", output_vocab=dimensions)
    stimulus >> state
    with spa.ActionSelection():
        for symbol, successor in zip(symbols, symbols[1:] + symbols[0], strict=True):
            spa.ifmax(spa.dot(state, getattr(spa.sym, symbol)), getattr(spa.sym, successor) >> state)
    return state.output


def add_oscillator(scale: int) -> nengo.Ensemble:
    """An oscillator whose frequency a Python function controls."""
    oscillator = nengo.Ensemble(500 * scale, 3, radius=1.7)
    nengo.Connection(
        oscillator, oscillator[:2], function=lambda x: (x[0] - x[2] * x[1], x[1] + x[2] * x[0]), synapse=0.1
    )
    nengo.Connection(nengo.Node(lambda t: (t < 0.15, 0, np.cos(t))), oscillator)
    return oscillator


def add_associative_memory(scale: int) -> nengo.Ensemble:
    """Keys and values that Voja and PES associate, presented by Python functions."""
    keys, values = nengo.dists.UniformHypersphere(surface=True).sample(10, 2, np.random.RandomState(0)).reshape(2, 5, 2)
    memory, recall = nengo.Ensemble(200 * scale, 2), nengo.Node(size_in=2)
    nengo.Connection(
        nengo.Node(lambda t: keys[int(t / 0.3) % 5]), memory, synapse=None, learning_rule_type=nengo.Voja(5e-2, None)
    )
    learned = nengo.Connection(memory, recall, transform=np.zeros((2, 2)), learning_rule_type=nengo.PES(1e-3))
    nengo.Connection(recall, learned.learning_rule, synapse=None)
    nengo.Connection(nengo.Node(lambda t: values[int(t / 0.3) % 5]), learned.learning_rule, transform=-1, synapse=None)
    return recall


def add_question_answering(scale: int) -> nengo.Node:
    """Binding into a memory and unbinding with a cue, in 32 dimensions; `scale` widens it."""
    dimensions = 32 * scale
    color, shape, cue = (
        spa.Transcode(lambda t, names=names: names[int(t / 0.25) % 2], output_vocab=dimensions)
        for names in (("RED", "BLUE"), ("CIRCLE", "SQUARE"), ("CIRCLE", "BLUE"))
    )
    memory, answer = spa.State(dimensions, feedback=1.0, feedback_synapse=0.4), spa.State(dimensions)
    color * shape >> memory
    memory * ~cue >> answer
    return answer.output


MODELS: dict[str, Callable[[int], nengo.base.NengoObject]] = {
    "channel": add_channel,
    "integrator": add_integrator,
    "convolution": add_convolution,
    "action-selection": add_action_selection,
    "oscillator": add_oscillator,
    "associative-memory": add_associative_memory,
    "question-answering": add_question_answering,
}


def create_model(name: str, scale: int, neuron_type: nengo.neurons.NeuronType) -> tuple[nengo.Network, nengo.Probe]:
    """Return the network and a filtered probe of its output."""
    with spa.Network(seed=0) as network:
        network.config[nengo.Ensemble].neuron_type = neuron_type
        return network, nengo.Probe(MODELS[name](scale), synapse=0.03)
