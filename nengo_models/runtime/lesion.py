"""Silencing of neurons."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array
from nengo.builder import Model, Signal
from numpy.typing import ArrayLike, NDArray

from nengo_rl.backends.kernel import Arrays, SimKernel, create_constants
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.runtime.targets import create_target_error, find_populations, resolve_path


class Lesion(NamedTuple):
    """The silenced neurons of the population at the path `target`, by index, in ascending order."""

    target: str
    indices: tuple[int, ...]


def create_lesion(
    controller: nengo.Network, target: str, fraction: float | None, indices: ArrayLike | None, seed: int
) -> Lesion:
    """Return the lesion of `Agent.lesion`, or raise a ValueError."""
    populations, ensemble = find_populations(controller), resolve_path(controller, str(target))
    path = next((path for path, population in populations.items() if population is ensemble), None)
    if path is None:
        raise create_target_error(target, populations)
    neuron_count = ensemble.n_neurons
    if (fraction is None) == (indices is None):
        raise ValueError("A lesion needs either fraction or indices, and not both")
    if fraction is not None:
        if not 0 <= fraction <= 1:
            raise ValueError(f"fraction must be between 0 and 1, got {fraction}")
        order = np.random.RandomState(derive_seed(seed, "lesion", path)).permutation(neuron_count)
        indices = order[: round(fraction * neuron_count)]
    array = np.asarray(indices)
    if array.size and not (array.dtype.kind in "iu" and array.min() >= 0 and array.max() < neuron_count):
        raise ValueError(f"indices must be integers from 0 to {neuron_count - 1} for {path}, got {array}")
    return Lesion(path, tuple(np.unique(array).tolist()))


def apply_presence(x: Array, presence: Array) -> Arrays:
    """output = x where presence is 1, and 0 elsewhere."""
    return {"output": jnp.where(presence > 0, x, 0)}


def apply_lesions(network: Any, lesions: Iterable[Lesion]) -> None:
    """Silence neurons of the AgentNetwork `network`, which is not built yet.

    Each subnetwork's method `set_presence(neurons, presence)`, if it has one, is called.
    """
    controller = network.controller
    presences: dict[nengo.Ensemble, NDArray] = {}
    for lesion in lesions:
        ensemble = resolve_path(controller, lesion.target)
        presences.setdefault(ensemble, np.ones(ensemble.n_neurons))[list(lesion.indices)] = 0
    for ensemble, presence in presences.items():
        for subnetwork in (controller, *controller.all_networks):
            if hasattr(subnetwork, "set_presence"):
                subnetwork.set_presence(ensemble.neurons, presence)

    def build_lesions(model: Model) -> None:
        for ensemble, presence in presences.items():
            build_silencing(model, ensemble, presence)

    network.build_hooks.append(build_lesions)


def build_silencing(model: Model, ensemble: nengo.Ensemble, presence: NDArray) -> None:
    """Set the input current and the output to 0 where `presence` is 0: some neuron types fire without current."""
    signals = model.sig[ensemble.neurons]
    current, output = signals["in"], signals["out"]
    signals["in"], raw_output = (Signal(shape=current.shape, name=name) for name in ("lesion.in", "lesion.out"))
    for op in model.operators:
        op.reads = [signals["in"] if signal is current else signal for signal in op.reads]
        op.sets = [raw_output if signal is output else signal for signal in op.sets]
    # Operators are only appended, because their indices seed their noise.
    for source, result in ((current, signals["in"]), (raw_output, output)):
        reads = {"x": source} | create_constants(presence=presence)
        model.add_op(SimKernel(apply_presence, reads=reads, sets={"output": result}))
