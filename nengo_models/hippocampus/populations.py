"""Helpers shared by the STQN networks."""

from typing import Any, get_args

import nengo
import numpy as np

from nengo_rl.backends.seeds import derive_seed

DEFAULT_CURRENT_DISTANCE = 14.0  # Pixels
THETA_PERIOD = 0.125  # Seconds: one frame is one cycle of 8 Hz.
# The middle of each quarter of the cycle: past, current and future place cells, then PFC cells.
PLACE_PHASES, PFC_PHASE = (1 / 8, 3 / 8, 5 / 8), 7 / 8
PFC_START = 3 / 4


def create_population(
    neuron_count: int, neuron_type: nengo.neurons.NeuronType, label: str, bias: float = 0.0
) -> nengo.Ensemble:
    """Return an Ensemble whose input current is exactly `bias` plus what is sent to its `neurons`, or to all of it."""
    return nengo.Ensemble(
        neuron_count,
        1,
        neuron_type=neuron_type,
        gain=np.ones(neuron_count),
        bias=np.full(neuron_count, bias),
        encoders=np.ones((neuron_count, 1)),
        n_eval_points=2,
        seed=derive_seed(nengo.Network.context[-1].seed, label),
        label=label,
    )


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Raise a ValueError unless `value` is one of the values of the Literal type `choices`."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, get_args(choices)))}, got {value!r}")


def add_learning_scale(learning_scale: float | None, rule_input: Any) -> tuple[nengo.Node, nengo.Node]:
    """Add and return two Nodes whose difference is `rule_input`: a scale, which is an input for None, and a gate."""
    scale = nengo.Node(learning_scale, size_in=int(learning_scale is None), label="learning scale")
    gate = nengo.Node(size_in=1, label="learning gate")
    nengo.Connection(scale, rule_input, synapse=None)
    nengo.Connection(gate, rule_input, transform=-1, synapse=None)
    return scale, gate


def connect_unfiltered(*pairs: tuple[Any, Any]) -> None:
    for pre, post in pairs:
        nengo.Connection(pre, post, synapse=None)
