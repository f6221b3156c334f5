"""An environment and a controller in closed loop."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import nengo
import numpy as np
from nengo.builder import Builder, Model, Signal
from nengo.builder.network import build_network, seed_network

from nengo_rl.backends.kernel_types import KernelNeuronType
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.factory import EnvironmentSource
from nengo_rl.envs.network import GymnasiumNetwork
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.controller import Controller
from nengo_rl.runtime.learned_state import find_learned_signals, freeze_signals
from nengo_rl.runtime.model import Preprocessor
from nengo_rl.runtime.paths import find_paths

type Mode = Literal["train", "sample", "deterministic"]

FINE_DT = 0.001  # Seconds
MAX_STOCK_LIF_DT = 0.002


def check_time_step(neuron_types: Iterable[nengo.neurons.NeuronType], dt: float | None) -> bool:
    """Return whether any of `neuron_types` emits at most one spike per time step; raise if `dt` is too long for it."""
    stock_types = (neuron_type for neuron_type in neuron_types if not isinstance(neuron_type, KernelNeuronType))
    limited = next((x for x in stock_types if isinstance(x, nengo.LIF | nengo.Izhikevich)), None)
    if limited and dt is not None and dt > MAX_STOCK_LIF_DT:
        raise ValueError(f"{type(limited).__name__} neurons need dt <= {MAX_STOCK_LIF_DT}, got dt={dt}; use ExactLIF")
    return limited is not None


def select_time_step(controller: Controller, config: RunConfig) -> float:
    """Return `config.dt`, or the longest time step at which the controller's neurons and synapses are accurate."""
    is_limited = check_time_step((ensemble.neuron_type for ensemble in controller.all_ensembles), config.dt)
    has_filter = any(c.synapse is not None and c.synapse != nengo.Lowpass(0) for c in controller.all_connections)
    period = math.ceil(config.step_duration / FINE_DT - 1e-6) if is_limited or has_filter else 1
    return config.dt or (round(config.step_duration / period, 15) if period > 1 else config.step_duration)


class AgentNetwork(nengo.Network):
    """An environment and a controller in closed loop. The controller's attributes are available here too.

    Attributes:
        environment: The `GymnasiumNetwork`.
        preprocessor: The network between the environment and the controller, or None.
        controller: The `Controller`.
        run_config: The configuration, with the components that were selected for the task.
        dt: The time step to simulate with, in seconds.
        build_hooks: Functions that receive the built model, and can append operators to it.
    """

    def __init__(
        self, env: EnvironmentSource, config: RunConfig, mode: Mode, is_episodic: bool, source: Preprocessor | None
    ) -> None:
        super().__init__(config.model, derive_seed(config.seed, "network"))
        self.mode_flags = {"is_training": float(mode == "train"), "is_deterministic": float(mode == "deterministic")}
        self.build_hooks: list[Callable[[Model], None]] = []
        with self:
            self.environment = environment = GymnasiumNetwork(
                env,
                step_duration=config.step_duration,
                is_compiled=config.compile_environment,
                is_episodic=is_episodic,
                seed=derive_seed(config.seed, "environment"),
            )
            observation, spec = environment.observation, environment.spec
            self.preprocessor: Any = source.create_network() if source else None
            if self.preprocessor is not None:
                nengo.Connection(observation, self.preprocessor.input, synapse=None)
                observation = self.preprocessor.output
                spec = replace(spec, dimensions=observation.size_out)
            self.run_config = config = config.select_components(
                lambda _, automatic: automatic.list_candidates(spec, config)
            )
            self.controller = controller = config.model_type(spec, config.seed, **config.get_model_settings())
            if not hasattr(controller, "spec"):
                raise ValueError(f"{config.model} must call super().__init__(spec, seed)")
            nengo.Connection(observation, controller.observation, synapse=None)
            nengo.Connection(environment.feedback, controller.feedback, synapse=None)
            nengo.Connection(controller.action, environment.action, synapse=None)
            if spec.action_counts:
                nengo.Connection(environment.action_mask, controller.action_mask, synapse=None)
        if controller.is_observation_centered and not (config.compile_environment or self.preprocessor is not None):
            environment.driver.origin = None
        self.dt = select_time_step(controller, config)
        if self.dt < config.step_duration and (config.compile_environment or self.preprocessor is not None):
            name = "compile_environment" if config.compile_environment else self.preprocessor.label
            raise ValueError(f"{name} needs one time step per environment step, but the model needs dt={self.dt}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "controller" not in vars(self):
            raise AttributeError(name)
        return getattr(self.controller, name)

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        """Return the signals that persist between episodes, by their keys in a checkpoint."""
        return find_learned_signals(self.controller, model)


@Builder.register(AgentNetwork)
def build_agent_network(model: Model, network: AgentNetwork, progress: Any = None) -> None:
    build_network(model, network, progress)
    if not network.mode_flags["is_training"]:
        freeze_signals(model, network.get_state_signals(model).values())
    for build_hook in network.build_hooks:
        build_hook(model)


def create_network(
    env: EnvironmentSource,
    config: RunConfig,
    mode: Mode = "train",
    *,
    is_episodic: bool = False,
    preprocessor: Preprocessor | None = None,
) -> AgentNetwork:
    """Return the closed-loop network of `config`. In the modes other than "train" it does not learn."""
    return AgentNetwork(env, config, mode, is_episodic, preprocessor)


def get_ensemble_seeds(controller: Controller) -> dict[str, int]:
    """Return the seed of each ensemble's tuning curves, by path. Adding an object can change them all."""
    paths, seeds = find_paths(controller), {}  # type: ignore[var-annotated]
    seed_network(controller, seeds=seeds, seeded={})
    return {paths[id(ensemble)]: int(seeds[ensemble]) for ensemble in controller.all_ensembles}


def check_repeatability(controller: Controller, config: RunConfig) -> None:
    """Raise a ValueError if constructing `controller` again gives other values: evaluation and loading do that."""
    with nengo.Network(add_to_container=False):
        repeated = type(controller)(controller.spec, config.seed, **config.get_model_settings())
    paths = find_paths(controller)

    def get_values(member: Any) -> list[Any]:
        values = [getattr(member, name, None) for name in ("seed", "encoders", "gain", "bias", "intercepts", "output")]
        values += [getattr(getattr(member, "transform", None), "init", None)]
        values += getattr(values[-2], "constants", {}).values()
        return [value for value in values if isinstance(value, np.ndarray | int)]

    for member, other in zip(controller.all_objects, repeated.all_objects, strict=False):
        if id(member) in paths and not all(map(np.array_equal, get_values(member), get_values(other), strict=False)):
            raise ValueError(
                f"{config.model} has other values in {paths[id(member)]} each time it is constructed; draw them "
                "from its argument seed, as in np.random.default_rng(seed) or nengo_spa.Network(seed=seed)"
            )
