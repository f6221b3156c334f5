"""Networks that advance once per environment step, and the check that connected ones agree on its duration."""

import math
from collections import defaultdict
from typing import Any

import nengo
from nengo.builder import Builder, Model
from nengo.builder.network import build_network
from nengo.exceptions import BuildError


class SteppedNetwork(nengo.Network):
    """A network that advances every `step_duration` seconds, as must any other one that it sends to."""

    step_duration: float


def get_owner(target: Any) -> Any:
    """Return the Ensemble or Node whose output depends on the connection endpoint `target`."""
    if isinstance(target, nengo.connection.LearningRule):
        return get_owner(target.connection.post_obj)
    return getattr(target, "ensemble", target)


def find_downstream_objects(network: nengo.Network, root: nengo.Network) -> set[Any]:
    """Return the Ensembles and Nodes of `network`, and those in `root` that a path of connections leads to."""
    targets = defaultdict(list)
    for connection in root.all_connections:
        targets[get_owner(connection.pre_obj)].append(get_owner(connection.post_obj))
    pending = [*network.all_ensembles, *network.all_nodes]
    reached = set(pending)
    while pending:
        for target in targets[pending.pop()]:
            if target not in reached:
                reached.add(target)
                pending.append(target)
    return reached


def check_step_duration(network: SteppedNetwork, root: nengo.Network) -> None:
    conflicting = [
        other
        for other in root.all_networks
        if isinstance(other, SteppedNetwork) and not math.isclose(other.step_duration, network.step_duration)
    ]
    downstream = find_downstream_objects(network, root) if conflicting else set()
    for other in conflicting:
        if not downstream.isdisjoint([*other.all_ensembles, *other.all_nodes]):
            raise BuildError(
                f"{type(network).__name__} has step_duration={network.step_duration}, but is connected to "
                f"{type(other).__name__} with step_duration={other.step_duration}; pass the same value to both"
            )


@Builder.register(SteppedNetwork)
def build_stepped_network(model: Model, network: SteppedNetwork, progress: Any = None) -> None:
    check_step_duration(network, network if model.toplevel is None else model.toplevel)
    build_network(model, network, progress)
