"""The settings of the baselines."""

from typing import Literal

from pydantic import Field

from nengo_rl.config.encoding import EncodingConfig
from nengo_rl.config.run import RunConfig, declare_setting


class ArtCriticConfig(EncodingConfig):
    """Settings of Art-Critic, the thesis's A2C baseline, with the values of its Table 3.1."""

    rate_settings = ("adam_rate",)
    encoding_settings = ("encoder", "image_encoder")
    runner_entry_point = "nengo_rl.benchmarks.baselines.art_critic:ArtCriticRunner"

    model: Literal["art-critic"] = "art-critic"
    encoder: Literal["grid", "ssp", "raw"] = "grid"
    adam_rate: float = declare_setting(0.00025, "Adam's learning rate, for the actor and the critic.", ge=0)
    rollout_length: int = declare_setting(5, "Environment steps per gradient update.", ge=1, le=10_000)
    layer_pointer_size: int = declare_setting(32, "Dimensionality of the ssp-layer's semantic pointer.", ge=12, le=8192)
    discount: float = Field(default=0.98, ge=0, le=1)
    entropy_weight: float = Field(default=0.1, ge=0)


class FixedPolicyConfig(RunConfig):
    """Settings of the policies that do not learn. All but "random" play Pong only."""

    runner_entry_point = "nengo_rl.benchmarks.baselines.fixed_policies:FixedPolicyRunner"

    model: Literal["random", "follower", "extrapolator", "oracle"] = "random"


class PeerConfig(RunConfig):
    """Settings of the Stable-Baselines3 peers, which have their own training loop."""

    runner_entry_point = "nengo_rl.benchmarks.baselines.peers:refuse_runner"

    model: Literal["ppo", "dqn", "qr-dqn", "recurrent-ppo"] = "ppo"
