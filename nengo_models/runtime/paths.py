"""Names for the objects in a network, which do not depend on the order of their creation."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import nengo

NAMED_TYPES = (nengo.Network, nengo.Ensemble, nengo.Node, nengo.Connection, nengo.Process)
INTERNAL_ATTRIBUTES = frozenset({"_objects", "_ensembles", "_nodes", "_connections", "_networks", "_probes"})


def iterate_attributes(network: nengo.Network) -> Iterator[tuple[str, Any]]:
    """Yield the Nengo objects in the attributes of `network`, also within lists and dicts; public names first."""
    for name in sorted(vars(network).keys() - INTERNAL_ATTRIBUTES, key=lambda name: (name.startswith("_"), name)):
        value = vars(network)[name]
        if isinstance(value, list | tuple | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((f"{name}[{key}]", element) for key, element in items if isinstance(element, NAMED_TYPES))
        elif isinstance(value, NAMED_TYPES):
            yield name, value


def get_endpoint(target: Any) -> Any:
    """Return the ensemble of `Neurons`, the connection of a learning rule, or else `target`."""
    return getattr(target, "ensemble", getattr(target, "connection", target))


def find_paths(root: nengo.Network) -> dict[int, str]:
    """Return the shortest attribute path of each object in `root`, by `id`.

    An object without one is named by its label, a connection by its ends, and else by its index among those.
    """
    paths, networks = {id(root): ""}, [root]

    def add_path(value: Any, path: str) -> None:
        if id(value) not in paths:
            paths[id(value)] = path.removeprefix(".")
            networks.extend([value] if isinstance(value, nengo.Network) else [])

    def name_members(network: nengo.Network, kind: str, members: list[Any]) -> None:
        members = [member for member in members if id(member) not in paths]
        labels = [member.label or describe_ends(member) for member in members]
        counts = Counter(labels)
        for index, (member, label) in enumerate(zip(members, labels, strict=True)):
            add_path(member, f"{paths[id(network)]}.{kind}[{label if label and counts[label] == 1 else index}]")

    def describe_ends(member: Any) -> str:
        ends = (member.pre_obj, member.post_obj) if isinstance(member, nengo.Connection) else ()
        return "->".join(paths.get(id(get_endpoint(end)), "") for end in ends)

    searched_count = 0
    for network in networks:  # add_path appends to the list.
        while searched_count < len(networks):
            searched = networks[searched_count]
            for name, value in iterate_attributes(searched):
                add_path(value, f"{paths[id(searched)]}.{name}")
            searched_count += 1
        for kind in ("networks", "ensembles", "nodes"):
            name_members(network, kind, getattr(network, kind))
    for network in networks:
        name_members(network, "connections", network.connections)
    return paths
