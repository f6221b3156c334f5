"""Restart of stochastic and stateful operators from a seed, in the same way on every simulator."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import nengo
import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.neurons import SimNeurons
from nengo.builder.processes import SimProcess

from nengo_rl.backends.kernel import MAX_SEED, SimKernel
from nengo_rl.backends.seeds import derive_seed


def get_kernel_seeds(operators: Iterable[Operator]) -> list[Signal]:
    """Return the seed signal of each stochastic kernel."""
    return [op.arguments["seed"] for op in operators if isinstance(op, SimKernel) and "seed" in op.arguments]


def offset_seeds(seed_signals: Iterable[Signal], seed: int) -> dict[Signal, int]:
    return {signal: (signal.initial_value.item() + seed) & MAX_SEED for signal in seed_signals}


def create_rng(own_seed: int | None, index: int, seed: int) -> np.random.RandomState:
    """Return the generator for `seed` of an operator with `own_seed`, or else with `index` in the model."""
    base = derive_seed("operator", index) if own_seed is None else own_seed
    return np.random.RandomState((base + seed) % 2**32)


@dataclass(frozen=True)
class ReseededProcess:
    """The interface of `process` that a SimProcess uses, with the generator of `create_rng`."""

    process: nengo.Process
    index: int
    seed: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.process, name)

    def get_rng(self, rng: Any) -> np.random.RandomState:
        return create_rng(self.process.seed, self.index, self.seed)


def reseed_operator(op: Operator, index: int, seed: int) -> Operator:
    """Return `op`, or a copy of it whose own generators depend only on `index` and `seed`."""
    if isinstance(op, SimProcess):
        op = copy.copy(op)
        op.process = ReseededProcess(op.process, index, seed)
    elif isinstance(op, SimNeurons) and op.state_extra:
        op = copy.copy(op)
        op.state_extra = dict.fromkeys(op.state_extra, create_rng(None, index, seed))
    return op


def restart_step(op: Operator, index: int, values: Any, dt: float, seed: int) -> Callable[[], None]:
    """Return a new step function of `op`, which has `index` in the model, on the SignalDict `values`."""
    is_stock = type(op).__module__.startswith("nengo.builder.")  # Those take no numbers from this generator.
    return reseed_operator(op, index, seed).make_step(values, dt, None if is_stock else create_rng(None, index, seed))
