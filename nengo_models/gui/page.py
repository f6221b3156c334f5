"""The model and the page settings of a Nengo GUI script."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import nengo
from numpy.typing import NDArray

from nengo_rl.gui import backend
from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.network import AgentNetwork, Mode, create_network

CONNECTION_PARAMETERS = ("synapse", "function", "transform", "solver")

_trained_states: WeakKeyDictionary[nengo.Network, Mapping[str, NDArray]] = WeakKeyDictionary()


def inline_controller(model: AgentNetwork) -> None:
    """Replace the controller with its members, so that the GUI draws its subnetworks side by side."""
    controller = model.controller
    outer = [c for c in model.connections if c.pre_obj in controller.nodes or c.post_obj in controller.nodes]
    ends = {c.post_obj: c.pre_obj for c in outer} | {c.pre_obj: c.post_obj for c in outer}
    ends = {port: end for port, end in ends.items() if port in controller.nodes}
    with model:
        for network in (controller, *controller.all_networks):
            for c in [c for c in network.connections if c.pre_obj in ends or c.post_obj in ends]:
                network.connections.remove(c)
                pre, post = ends.get(c.pre_obj, c.pre_obj), ends.get(c.post_obj, c.post_obj)
                options = {name: getattr(c, name) for name in CONNECTION_PARAMETERS}
                nengo.Connection(pre[c.pre_slice], post[c.post_slice], **options)
    model.connections[:] = [c for c in (*model.connections, *controller.connections) if c not in outer]
    model.nodes.extend(node for node in controller.nodes if node not in ends)
    model.ensembles.extend(controller.ensembles)
    model.networks.remove(controller)
    model.networks.extend(controller.networks)
    model.action = model.environment.action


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
        raise ValueError(f"Nengo GUI shows Nengo models, but {agent.config.model!r} is not one")
    config = agent.config.model_copy(update={"compile_environment": False})
    mode: Mode = "sample" if is_trained and not config.model_type.has_learning_slider else "train"
    model = create_network(env, config, mode, preprocessor=agent.preprocessor)
    if config.model_type.gui_script:
        inline_controller(model)
    hoist_connections(model)
    model.environment.driver.origin = agent.network.environment.driver.origin
    backend.TIME_STEPS[model] = model.dt
    if is_trained:
        _trained_states[model] = agent.state
    return model


def get_trained_state(network: nengo.Network) -> Mapping[str, NDArray] | None:
    """Return the learned arrays that `create_model` loaded for `network`, or None."""
    return _trained_states.get(network)


def configure_page(script_globals: dict[str, Any], dt: float | None = None) -> None:
    """Make Nengo GUI run the script's `model` on the compiled simulator. Call it last.

    Args:
        script_globals: The script's `globals()`. Outside the GUI, this function does nothing.
        dt: Time step in seconds, for a model that `create_model` did not make.
    """
    page, model = script_globals.get("__page__"), script_globals["model"]
    if page is None:
        return
    from nengo_rl.gui.components import install_components  # It imports nengo_gui, which is optional.

    install_components()
    page.settings.backend = backend.__name__
    if dt is not None:
        backend.TIME_STEPS[model] = dt

    def prepare_simulation(simulator: backend.Simulator) -> None:
        page.locals["_viz_sim_control"].target_rate = None  # Real time would be 20 steps per second.
        if isinstance(model, AgentNetwork) and model in _trained_states:
            signals = model.get_state_signals(simulator.model)
            simulator.write_signals({signal: _trained_states[model][name] for name, signal in signals.items()})

    script_globals["on_start"] = prepare_simulation
