"""Detection of edits to a network that is already built, which its simulator would ignore."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import nengo
import numpy as np
from nengo.params import iter_params
from numpy.typing import NDArray

from nengo_rl.runtime.network import AgentNetwork
from nengo_rl.runtime.paths import find_paths

SKIPPED_CHECK_COUNT = 100


def create_readonly_view(array: NDArray) -> NDArray:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def is_identical(first: Iterable[Any], second: Iterable[Any]) -> bool:
    return all(map(operator.is_, first, second, strict=False))


class ContainerCopy:
    """A list or a dict, and its contents at one time."""

    def __init__(self, description: str, container: Any) -> None:
        self.description, self._container, self._contents = description, container, container.copy()

    def undo_edits(self) -> bool:
        """Restore the contents, and return whether they had changed."""
        container, contents = self._container, self._contents
        is_dict = isinstance(container, dict)
        is_unchanged = len(container) == len(contents) and is_identical(container, contents)
        if is_unchanged and (not is_dict or is_identical(container.values(), contents.values())):
            return False
        container.clear()
        (container.update if is_dict else container.extend)(contents)
        return True


class EditGuard:
    """Makes the arrays of a network's objects read-only, and finds and undoes any other edit of them.

    It costs nothing before the first call of `expose_network`.
    """

    def __init__(self, network: AgentNetwork | None) -> None:
        self._network, self._remaining_skips, self._is_running = network, 0, False
        self._networks: dict[nengo.Network, str] = {}

    def expose_network(self) -> AgentNetwork | None:
        """Return the network, whose edits are detected from now on."""
        if self._network is not None and not self._networks:
            self._watch_network(self._network)
        self._remaining_skips = 0
        return self._network

    def _watch_network(self, network: AgentNetwork) -> None:
        paths = find_paths(network) | find_paths(network.controller)
        self._networks = {member: paths[id(member)] or "the network" for member in (network, *network.all_networks)}
        self._containers: list[ContainerCopy] = []
        self._parameters: list[tuple[str, Any, str, Any]] = []
        for member in (network, *network.all_objects):
            path = paths.get(id(member)) or "the network"
            for name in iter_params(member):
                value = getattr(member, name)
                self._parameters.append((f"{name} of {path}", member, name, value))
                if isinstance(value, np.ndarray):
                    value.flags.writeable = False
                elif isinstance(value, nengo.Process):
                    self._watch_process(f"the process of {path}", value)
        for member, path in self._networks.items():
            for kind, members in member.objects.items():
                self._containers.append(ContainerCopy(f"the {kind.__name__} objects of {path}", members))
        self._copy_attributes()

    def _watch_process(self, description: str, process: nengo.Process) -> None:
        self._containers.append(ContainerCopy(description, vars(process)))
        for name, values in vars(process).items():
            if isinstance(values, dict):
                values |= {key: create_readonly_view(x) for key, x in values.items() if isinstance(x, np.ndarray)}
                self._containers.append(ContainerCopy(f"{name} of {description}", values))

    def _copy_attributes(self) -> None:
        self._attributes = [ContainerCopy(f"an attribute of {path}", vars(x)) for x, path in self._networks.items()]

    @contextmanager
    def allow_attributes(self) -> Iterator[None]:
        """Accept changes of the networks' plain attributes, which a Node's function can assign while it runs."""
        self._is_running = True
        try:
            yield
        finally:
            self._is_running = False
            self._copy_attributes()

    def check_edits(self, is_frequent: bool = False) -> None:
        """Undo any edit, and then raise a ValueError. Most frequent checks are skipped, until `expose_network`."""
        if not self._networks or (is_frequent and self._remaining_skips > 0):
            self._remaining_skips -= 1
            return
        self._remaining_skips = SKIPPED_CHECK_COUNT
        copies = self._containers + ([] if self._is_running else self._attributes)
        edits = [copy.description for copy in copies if copy.undo_edits()]
        for description, member, name, value in self._parameters:
            if getattr(member, name) is not value:
                getattr(type(member), name).data[member] = value  # Assignment would validate it against other edits.
                edits.append(description)
        if edits:
            raise ValueError(
                f"agent.network is already built, so the edit of {', '.join(edits)} cannot take effect and was "
                "undone; use agent.record, agent.lesion, agent.set_state, a setting or a Controller of your own"
            )
