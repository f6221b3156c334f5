"""The backend module that Nengo GUI imports. The GUI has no dt option, so it is set here."""

from typing import Any
from weakref import WeakKeyDictionary

import nengo

from nengo_rl.backends import simulator

TIME_STEPS: WeakKeyDictionary[nengo.Network, float] = WeakKeyDictionary()


class Simulator(simulator.Simulator):
    def __init__(self, network: nengo.Network, progress_bar: Any = False) -> None:
        super().__init__(network, dt=TIME_STEPS.get(network, 0.001), progress_bar=progress_bar)
