"""The settings of a run. This package imports neither Nengo nor JAX."""

from typing import get_args

from nengo_rl.config.actor_critic import ActorCriticConfig
from nengo_rl.config.baselines import ArtCriticConfig, FixedPolicyConfig, PeerConfig
from nengo_rl.config.encoding import EncodingConfig
from nengo_rl.config.run import RunConfig, Settings
from nengo_rl.config.stqn import STQNConfig

__all__ = [
    "CONFIG_TYPES",
    "ActorCriticConfig",
    "ArtCriticConfig",
    "EncodingConfig",
    "FixedPolicyConfig",
    "PeerConfig",
    "RunConfig",
    "STQNConfig",
    "Settings",
]

CONFIG_TYPES: dict[str, type[RunConfig]] = {
    model: config_type
    for config_type in (ActorCriticConfig, STQNConfig, ArtCriticConfig, FixedPolicyConfig, PeerConfig)
    for model in get_args(config_type.model_fields["model"].annotation)
}
