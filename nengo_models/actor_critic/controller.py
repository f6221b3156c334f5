"""The actor-critic as a controller: an encoder and `ActorCritic`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import nengo
from nengo.builder import Model, Signal

from nengo_rl.actor_critic.base import ActorCriticBase
from nengo_rl.actor_critic.network import ActorCritic
from nengo_rl.actor_critic.plastic_encoder import PlasticEncoder
from nengo_rl.actor_critic.plastic_network import PlasticActorCritic
from nengo_rl.backends import ExactLIF
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.encoders import ENCODERS, Encoder, GridCellEncoder, ObservationMemory
from nengo_rl.envs.spec import ControllerSpec
from nengo_rl.learning_rules import ActorCriticRule, ThesisActorCritic, TraceActorCritic
from nengo_rl.runtime.config import RunConfig, create_config_type
from nengo_rl.runtime.controller import Controller
from nengo_rl.runtime.network import check_time_step
from nengo_rl.settings import Component, declare_setting, get_parameters, select_settings

RULES = Component("nengo_rl.rules", ActorCriticRule)


def create_neuron_type(name: str) -> nengo.neurons.NeuronType:
    return ExactLIF() if name == "ExactLIF" else getattr(nengo, name)()


class ActorCriticController(Controller):
    """The default model.

    Args:
        settings: Keyword arguments of the memory, of the encoder, of `ActorCritic` and of the rule.

    Attributes:
        memory: The `ObservationMemory` in front of the encoder, or None.
        encoder: The `Encoder`.
        actor_critic: The `ActorCritic`, or the `PlasticActorCritic` of a plastic encoder.
    """

    parts = (ActorCritic, ObservationMemory)
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "thesis": {name: parameter.default for name, parameter in get_parameters(ThesisActorCritic).items()}
        | {
            "rule": "thesis",
            "neuron_count": 4000,
            "cells_per_module": 40,
            "input_fraction": 1.0,
            "sparsity": 0.35,
            "length_scale": 3.0,
            "scale_range": 2.7,
        }
    }
    run_defaults: ClassVar[Mapping[str, Any]] = {"encoder": "auto"}
    follows_transitions = True
    gui_script, has_learning_slider = "actor_critic_gui.py", True

    def __init__(
        self,
        spec: ControllerSpec,
        seed: int,
        *,
        encoder: Annotated[
            type[Encoder],
            declare_setting(
                "The encoder; auto selects grid or plastic from the spaces and memory.",
                component=ENCODERS,
                defines_encoding=True,
            ),
        ] = GridCellEncoder,
        neuron_type: Annotated[
            Literal["ExactLIF", "LIF", "LIFRate", "RectifiedLinear", "SpikingRectifiedLinear"],
            declare_setting("The encoder's neurons.", defines_encoding=True),
        ] = "ExactLIF",
        rule: Annotated[
            type[ActorCriticRule], declare_setting("The learning rule.", component=RULES, defines_encoding=True)
        ] = TraceActorCritic,
        memory: Annotated[
            bool, declare_setting("Also encode the episode's past observations and actions.", defines_encoding=True)
        ] = False,
        **settings: Any,
    ) -> None:
        super().__init__(spec, seed)
        self.is_observation_centered = not encoder.uses_bounds
        with self:
            self.memory = None
            if memory:
                options = select_settings(ObservationMemory, settings)
                self.memory = ObservationMemory(spec, seed=derive_seed(seed, "memory"), **options)
                self.memory.connect_ports(self)
                self.memory.check_encoder(encoder)
            ports = self if self.memory is None else self.memory
            self.encoder = encoder.from_spec(
                ports.spec,
                neuron_type=create_neuron_type(neuron_type),
                seed=derive_seed(seed, "encoder"),
                **select_settings(encoder, settings),
            )
            self.actor_critic = self._create_actor_critic(rule, derive_seed(seed, "policy"), settings)
            self.encoder.connect_ports(ports)
            self.actor_critic.connect_ports(self)

    def _create_actor_critic(
        self, rule: type[ActorCriticRule], seed: int, settings: Mapping[str, Any]
    ) -> ActorCriticBase:
        action_space = self.spec.action_space
        if isinstance(self.encoder, PlasticEncoder):
            return PlasticActorCritic(
                self.encoder, action_space, seed=seed, **select_settings(PlasticActorCritic, settings)
            )
        options = select_settings(ActorCritic, settings) | select_settings(rule, settings)
        return ActorCritic(
            self.encoder.neurons, action_space, rule=rule, step_duration=self.spec.step_duration, seed=seed, **options
        )

    @classmethod
    def check_config(cls, config: RunConfig) -> None:
        if config.dt is not None:
            check_time_step([create_neuron_type(config.neuron_type)], config.dt)

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        return self.encoder.get_state_signals(model) | self.actor_critic.get_state_signals(model)


ActorCriticConfig = create_config_type(ActorCriticController, ())
