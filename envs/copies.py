"""Evaluation in the state of the training environment, without changing that state.

`copy.deepcopy` of a whole environment fails on handles such as sockets, and rebuilds Box2D's and MuJoCo's
environments from their arguments. So data is copied attribute by attribute, and handles are left in place.
"""

import copy
import enum
import random
from collections import deque
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from numbers import Number
from pathlib import PurePath
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import numpy as np

from nengo_rl.envs.layers import get_layers

ATOMIC_TYPES = (
    *(NoneType, Number, str, bytes, bytearray, range, slice, enum.Enum, PurePath, type, ModuleType),
    *(BuiltinFunctionType, np.ufunc, np.generic, np.dtype, jax.Array, gym.Space),
    *(np.random.Generator, np.random.RandomState, random.Random),
)
OWN_ATTRIBUTES = frozenset({"env", "render_mode", "spec", "_cached_spec"})  # They identify a layer.


class Slot(NamedTuple):
    """An entry of a namespace, or the contents of a closure's cell."""

    owner: MutableMapping[Any, Any] | CellType
    key: Any = None

    def read_value(self) -> Any:
        return self.owner.cell_contents if isinstance(self.owner, CellType) else self.owner.get(self.key)

    def write_value(self, value: Any) -> None:
        if isinstance(self.owner, CellType):
            self.owner.cell_contents = value
        else:
            self.owner[self.key] = value


def is_record(value: Any) -> bool:
    """Return whether `value` is an instance of a Python class that releases no resource."""
    has_finalizer = hasattr(type(value), "close") or hasattr(type(value), "__del__")
    has_attributes = hasattr(value, "__dict__") or hasattr(type(value), "__slots__")
    return type(value).__new__ is object.__new__ and has_attributes and not has_finalizer


def is_data(value: Any, visited: dict[int, Any]) -> bool:
    """Return whether `value` holds no handle. The objects in `visited`, by id, count as data."""
    if isinstance(value, ATOMIC_TYPES) or id(value) in visited:
        return True
    visited[id(value)] = value
    match value:
        case np.ndarray():  # A view of a simulator's memory is a handle.
            return value.base is None or is_data(value.base, visited)
        case FunctionType():  # deepcopy does not copy a closure.
            return not value.__closure__
        case MethodType():
            members = [value.__self__]
        case dict():
            members = [*value, *value.values()]
        case list() | tuple() | set() | frozenset() | deque():
            members = list(value)
        case _ if is_record(value):
            members = [object.__getstate__(value)]
        case _:
            return False
    return all(is_data(member, visited) for member in members)


class StateSearch:
    """Pairs each slot of `source` that holds data with the same slot of `target`.

    Attributes:
        has_handles: Some of the state of `source` cannot be copied.
    """

    def __init__(self, source: gym.Env, target: gym.Env) -> None:
        unused = get_layers(target)
        self.pairs: list[tuple[Slot, Slot]] = []
        self.has_handles, self._is_same = False, source is target
        self._counterparts: dict[int, Any] = {}
        layers = []
        for layer in get_layers(source):
            if (other := next((x for x in unused if type(x) is type(layer)), None)) is not None:
                unused.remove(other)
                layers.append((layer, other))
                self._counterparts[id(layer)] = other
        for layer, other in layers:
            for key in vars(layer).keys() - OWN_ATTRIBUTES:
                self._visit_slots(Slot(vars(layer), key), Slot(vars(other), key))

    def _visit_slots(self, source: Slot, target: Slot) -> None:
        value, other = source.read_value(), target.read_value()
        with suppress(RecursionError):
            if is_data(value, dict(self._counterparts)):
                self.pairs.append((source, target))
                return
        # An object that both environments share cannot differ between them.
        is_separate = type(value) is type(other) and (self._is_same or value is not other)
        if is_separate and isinstance(value, FunctionType) and value.__code__ is other.__code__:
            self._counterparts[id(value)] = other
            for cell, other_cell in zip(value.__closure__ or (), other.__closure__, strict=True):
                if self._is_same or cell is not other_cell:
                    with suppress(ValueError):  # The cell is empty.
                        self._visit_slots(Slot(cell), Slot(other_cell))
        elif is_separate and (isinstance(value, dict) or (is_record(value) and hasattr(value, "__dict__"))):
            self._counterparts[id(value)] = other
            namespace, other_namespace = (x if isinstance(x, dict) else vars(x) for x in (value, other))
            for key in namespace:
                self._visit_slots(Slot(namespace, key), Slot(other_namespace, key))
        else:
            self.has_handles = True

    def copy_values(self) -> None:
        values = copy.deepcopy([source.read_value() for source, _ in self.pairs], dict(self._counterparts))
        for (_, target), value in zip(self.pairs, values, strict=True):
            target.write_value(value)


def copy_state(source: gym.Env, target: gym.Env) -> None:
    """Give each layer of `target` a copy of the data of the same layer of `source`."""
    StateSearch(source, target).copy_values()


@contextmanager
def borrow_environment(env: gym.Env) -> Iterator[bool]:
    """Let the block use `env` on copies of its data. Yield whether its current episode can go on afterwards."""
    search = StateSearch(env, env)
    originals = [slot.read_value() for slot, _ in search.pairs]
    names = [(vars(layer), set(vars(layer))) for layer in get_layers(env)]
    search.copy_values()
    try:
        yield not search.has_handles
    finally:
        for (slot, _), value in zip(search.pairs, originals, strict=True):
            slot.write_value(value)
        for attributes, original_names in names:
            for name in attributes.keys() - original_names:
                if is_data(attributes[name], {}):
                    del attributes[name]
