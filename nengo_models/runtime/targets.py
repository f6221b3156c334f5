"""Attribute paths that name the parts of a controller, for lesions and recordings."""

import difflib
from collections.abc import Collection
from typing import Any

import nengo
from nengo.ensemble import Neurons

from nengo_rl.runtime.paths import find_paths

MAX_LISTED_TARGETS = 60


def find_objects(controller: nengo.Network) -> dict[str, Any]:
    """Return the Nengo objects in `controller` by their shortest paths."""
    paths = find_paths(controller)
    return {paths[id(member)]: member for member in controller.all_objects if id(member) in paths}


def resolve_path(controller: nengo.Network, path: str) -> Any:
    """Return the object at `path`, which need not be its shortest path, or None. `Neurons` give their ensemble."""
    objects = find_objects(controller) | {"": controller}

    def resolve_prefix(prefix: str) -> Any:
        parent, _, name = prefix.rpartition(".")
        return objects[prefix] if prefix in objects else getattr(resolve_prefix(parent), name, None)

    value = resolve_prefix(path)
    return value.ensemble if isinstance(value, Neurons) else value


def is_population(value: Any) -> bool:
    return isinstance(value, nengo.Ensemble) and not isinstance(value.neuron_type, nengo.Direct)


def find_populations(controller: nengo.Network) -> dict[str, nengo.Ensemble]:
    """Return each ensemble that has neurons, by the path of its `Neurons`."""
    objects, populations = find_objects(controller) | {"": controller}, {}
    for path, ensemble in objects.items():
        if is_population(ensemble):
            parent = path.rpartition(".")[0]
            is_exported = getattr(getattr(objects.get(parent), "neurons", None), "ensemble", None) is ensemble
            populations[f"{parent if is_exported else path}.neurons".removeprefix(".")] = ensemble
    return populations


def create_target_error(target: Any, valid_targets: Collection[str]) -> ValueError:
    """Return the error for an unknown `target`. Of many `valid_targets`, it lists the most similar."""
    listed = sorted(difflib.get_close_matches(str(target), valid_targets, MAX_LISTED_TARGETS, cutoff=0))
    remainder = f", and {len(valid_targets) - len(listed):,} more" if len(valid_targets) > len(listed) else ""
    return ValueError(f"Unknown target {target!r}; the valid targets are: {', '.join(listed) or 'none'}{remainder}")
