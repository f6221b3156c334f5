"""Restart of stochastic and stateful operators from a seed, in the same way on every simulator."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import nengo
import numpy as np
from nengo.builder import Model, Operator, Signal
from nengo.builder.neurons import SimNeurons
from nengo.builder.processes import SimProcess
from nengo.processes import Piecewise, PresentInput
from nengo.synapses import Triangle

from nengo_rl.backends.kernel import MAX_SEED, SimKernel
from nengo_rl.backends.seeds import derive_seed


def get_kernel_seeds(operators: Iterable[Operator]) -> list[Signal]:
    """Return the seed signal of each stochastic kernel."""
    return [op.arguments["seed"] for op in operators if isinstance(op, SimKernel) and "seed" in op.arguments]


def offset_seeds(seed_signals: Iterable[Signal], seed: int) -> dict[Signal, int]:
    return {signal: (signal.initial_value.item() + seed) & MAX_SEED for signal in seed_signals}


def derive_operator_seed(own_seed: int | None, index: int, seed: int) -> int:
    """Return the seed for `seed` of an operator with `own_seed`, or else with `index` in the model."""
    return ((derive_seed("operator", index) if own_seed is None else own_seed) + seed) % 2**32


@dataclass(frozen=True)
class SeededProcess:
    """The interface of `process` that a SimProcess uses, with another seed."""

    process: nengo.Process
    seed: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.process, name)

    def get_rng(self, rng: Any) -> np.random.RandomState:
        return np.random.RandomState(self.seed)


def replace_seed(op: Operator, seed: int) -> Operator:
    """Return `op`, or a copy of it whose own generators have `seed`."""
    if isinstance(op, SimProcess):
        op = copy.copy(op)
        op.process = SeededProcess(op.process, seed)
    elif isinstance(op, SimNeurons) and op.state_extra:
        op = copy.copy(op)
        op.state_extra = dict.fromkeys(op.state_extra, np.random.RandomState(seed))
    return op


def reseed_operator(op: Operator, index: int, seed: int) -> Operator:
    """Return `op`, or a copy of it whose own generators depend only on `index` in the model and on `seed`."""
    return replace_seed(op, derive_operator_seed(op.process.seed if isinstance(op, SimProcess) else None, index, seed))


def restart_step(op: Operator, index: int, values: Any, dt: float, seed: int) -> Callable[[], None]:
    """Return a new step function of `op`, which has `index` in the model, on the SignalDict `values`."""
    is_stock = type(op).__module__.startswith("nengo.builder.")  # Those take no numbers from this generator.
    rng = None if is_stock else np.random.RandomState(derive_operator_seed(None, index, seed))
    return reseed_operator(op, index, seed).make_step(values, dt, rng)


def is_deterministic(process: nengo.Process) -> bool:
    return type(process) in (nengo.LinearFilter, nengo.Lowpass, nengo.Alpha, Triangle, Piecewise, PresentInput)


def get_seeding_order(model: Model, get_step_order: Callable[[], list[Operator]]) -> list[Operator]:
    """Return the unseeded processes in the order in which `nengo.Simulator` seeds them, if one is stochastic.

    Where Nengo's optimizer changes that order, the result varies between builds, so this is the order without it.
    """

    def is_unseeded(op: Operator) -> bool:
        return isinstance(op, SimProcess) and op.process.seed is None

    if all(is_deterministic(op.process) for op in filter(is_unseeded, model.operators)):
        return []
    return list(filter(is_unseeded, get_step_order()))
