"""The backend module that Nengo GUI imports. The GUI has no dt option, so it is set here."""

from typing import Any
from weakref import WeakKeyDictionary

import nengo

from nengo_rl.backends import simulator
from nengo_rl.runtime.network import AgentNetwork

TIME_STEPS: WeakKeyDictionary[nengo.Network, float] = WeakKeyDictionary()


class Simulator(simulator.Simulator):
    def __init__(self, network: nengo.Network, progress_bar: Any = False) -> None:
        options: dict[str, Any] = {"dtype": "float32"} if isinstance(network, AgentNetwork) else {}  # As in Agent.
        super().__init__(network, dt=TIME_STEPS.get(network, 0.001), progress_bar=progress_bar, **options)
