"""The model, controls and page settings of a Nengo GUI script."""

import os
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import nengo
from numpy.typing import NDArray

from nengo_rl.gui import backend
from nengo_rl.models import AgentNetwork, create_network
from nengo_rl.runtime.agent import Agent

MAX_REPEAT_INTERVAL = 50  # Time steps after which an unchanged view is sent again.

_trained_states: WeakKeyDictionary[nengo.Network, Mapping[str, NDArray]] = WeakKeyDictionary()


def hoist_connections(model: nengo.Network) -> None:
    """Move connections between subnetworks into `model`: the GUI draws none of a collapsed subnetwork."""
    for network in model.networks:
        members = set(network.all_objects)
        for connection in list(network.connections):
            # Neurons belong to their ensemble, and a learning rule to its connection.
            ends = (connection.pre_obj, connection.post_obj)
            if not members.issuperset(getattr(end, "ensemble", getattr(end, "connection", end)) for end in ends):
                members.remove(connection)
                network.connections.remove(connection)
                model.connections.append(connection)


def create_model(source: str, **settings: Any) -> Any:
    """Return the `AgentNetwork` for an environment id, or that of a run directory or checkpoint.

    Args:
        settings: Values that override the configuration, as for `Agent`.
    """
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Frames are rendered off the main thread.
    is_trained = Path(source).exists()
    with Agent.load(source, **settings) if is_trained else Agent(source, **settings) as agent:
        can_render = "rgb_array" in agent.env.metadata.get("render_modes", ())
        env = agent.create_environment(**{"render_mode": "rgb_array"} if can_render else {})
    if agent.network is None:
        raise ValueError(f"Nengo GUI shows the models 'actor-critic' and 'stqn', got {agent.config.model!r}")
    model = create_network(env, agent.config.model_copy(update={"compile_environment": False}))
    hoist_connections(model)
    driver, trained_driver = model.environment.driver, agent.network.environment.driver
    driver.origin, driver.is_centered = trained_driver.origin, trained_driver.is_centered
    backend.TIME_STEPS[model] = agent.config.time_step
    if is_trained:
        _trained_states[model] = agent.state
    return model


def add_controls(learning_scale: nengo.Node, steps_per_second: float) -> tuple[nengo.Node, nengo.Node, nengo.Node]:
    """Add and return Nodes for three sliders: learning on or off, its rate, and the speed.

    Learning starts off in a model that was loaded from a checkpoint.

    Args:
        learning_scale: That Node of an `ActorCritic` or `STQN`; it becomes a pass-through.
        steps_per_second: Initial limit on simulator steps per second of real time.
    """
    is_trained = any(network in _trained_states for network in nengo.Network.context)
    deadline = 0.0

    def apply_controls(t: float, x: NDArray) -> float:
        nonlocal deadline
        now = time.monotonic()
        deadline = max(deadline, now - 0.1) + 1 / max(x[2], 1)
        time.sleep(max(0, deadline - now))
        return float(x[0] >= 0.5) * max(x[1], 0)

    sliders = (
        nengo.Node(float(not is_trained), label="Learning"),
        nengo.Node(1.0, label="Rate scale"),
        nengo.Node(steps_per_second, label="Steps/s"),
    )
    controls = nengo.Node(apply_controls, size_in=3, size_out=1, label="apply")
    for index, slider in enumerate(sliders):
        nengo.Connection(slider, controls[index], synapse=None)
    learning_scale.size_out, learning_scale.output = None, None
    learning_scale.size_in = learning_scale.size_out = 1
    nengo.Connection(controls, learning_scale, synapse=None)
    return sliders


class ChangeQueue(deque[str]):
    """An HTML view's message queue that skips repeats. The GUI appends one on every time step."""

    def __init__(self) -> None:
        super().__init__(maxlen=2)
        self._content, self._repeat_count = "", 0

    def append(self, message: str) -> None:
        content = message.partition(" ")[2]
        self._repeat_count += 1
        if content != self._content or self._repeat_count >= MAX_REPEAT_INTERVAL:
            self._content, self._repeat_count = content, 0
            super().append(message)


def configure_page(script_globals: dict[str, Any], dt: float | None = None) -> None:
    """Make Nengo GUI run the script's `model` on the compiled simulator. Call it last.

    Args:
        script_globals: The script's `globals()`. Outside the GUI, this function does nothing.
        dt: Time step in seconds, for a model that `create_model` did not make.
    """
    page, model = script_globals.get("__page__"), script_globals["model"]
    if page is None:
        return
    page.settings.backend = backend.__name__
    if dt is not None:
        backend.TIME_STEPS[model] = dt

    def prepare_simulation(simulator: backend.Simulator) -> None:
        for component in page.components:
            if type(component).__name__ == "HTMLView":
                component.data = ChangeQueue()
        page.locals["_viz_sim_control"].target_rate = None  # Real time would be 20 steps per second.
        if isinstance(model, AgentNetwork) and model in _trained_states:
            signals = model.get_state_signals(simulator.model)
            simulator.write_signals({signal: _trained_states[model][name] for name, signal in signals.items()})

    script_globals["on_start"] = prepare_simulation
