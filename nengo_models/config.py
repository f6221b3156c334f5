"""The settings of a run. This module imports neither Nengo nor JAX."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

STOCK_LIF_DT = 0.001
MAX_STOCK_LIF_DT = 0.002
PIXEL_COMBINATIONS = (
    "supported are actor-critic with image_encoder 'regressor', which can be spiking if dt equals step_duration, and "
    "art-critic with 'regressor', 'cnn', or 'ssp-layer' and encoder 'ssp' or 'grid'; none with compile_environment"
)


def declare_setting(default: Any, description: str, **constraints: Any) -> Any:
    return Field(default, description=description, **constraints)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class WrapperConfig(Settings):
    entry_point: str
    kwargs: dict[str, Any] = Field(default_factory=dict)


class RunConfig(Settings):
    """Settings that every model has."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}}
    rate_settings: ClassVar[tuple[str, ...]] = ()  # The settings to lower if learning diverges.
    encoding_settings: ClassVar[tuple[str, ...]] = ()  # Those that give the weights their meaning.
    runner_entry_point: ClassVar[str] = "nengo_rl.network_runner:NetworkRunner"

    env_id: str | None = declare_setting(None, "Gymnasium id, optionally as module:Name-v0.")
    model: str = declare_setting(
        "actor-critic", "actor-critic, stqn, art-critic, or a baseline from docs/benchmarks.md."
    )
    preset: str = declare_setting("default", "Named set of values: default, thesis (actor-critic) or paper (stqn).")
    seed: int = declare_setting(0, "Seed of the network and of every episode.", ge=0, lt=2**63)
    backend: Literal["jax", "nengo", "nengo-dl"] = declare_setting("jax", "Simulator: jax, nengo or nengo-dl.")
    device: Literal["cpu", "gpu"] = declare_setting("cpu", "Device of the jax backend: cpu or gpu.")
    compile_environment: bool = declare_setting(
        False, "Run Pong, CartPole, Pendulum or a functional environment inside the loop."
    )
    max_steps: int = declare_setting(150_000, "Total environment steps of the run.", ge=0)
    max_episodes: int | None = declare_setting(None, "Total episodes of the run; no limit by default.", ge=1)
    stop_when_solved: bool = declare_setting(False, "Stop when the mean return of 20 episodes reaches the threshold.")
    reward_threshold: float | None = declare_setting(
        None, "Return that counts as solved; the environment's by default."
    )
    checkpoint_interval: float = declare_setting(30.0, "Seconds between checkpoints.", gt=0)
    tensorboard: bool = declare_setting(False, "Write TensorBoard logs to the run directory.")
    observation: Literal["state", "pixels"] = declare_setting(
        "state", "state: the environment's own observation; pixels: its images."
    )
    env_kwargs: dict[str, Any] = Field(default_factory=dict, description="Keyword arguments of gymnasium.make.")
    wrappers: list[WrapperConfig] = Field(
        default_factory=list, description="Wrappers as module:Class, innermost first."
    )
    step_duration: float = declare_setting(0.05, "Simulated seconds per environment step.", gt=0, le=100)
    dt: float | None = declare_setting(
        None, "Simulator time step in seconds; by default step_duration, or 0.001 for neuron_type LIF.", ge=1e-5
    )

    @model_validator(mode="before")
    @classmethod
    def apply_preset(cls, values: Any) -> Any:
        return cls.get_preset(values.get("preset", "default")) | values

    @classmethod
    def get_preset(cls, name: Any) -> dict[str, Any]:
        if not isinstance(name, str) or name not in cls.presets:
            raise ValueError(f"unknown preset {name!r}; expected one of {', '.join(cls.presets)}")
        return cls.presets[name]

    @field_validator("wrappers", mode="before")
    @classmethod
    def expand_wrapper_names(cls, wrappers: Any) -> Any:
        if not isinstance(wrappers, list):
            return wrappers
        return [{"entry_point": wrapper} if isinstance(wrapper, str) else wrapper for wrapper in wrappers]

    @model_validator(mode="after")
    def check_simulation(self) -> Self:
        period = self.step_duration / self.time_step
        if abs(period - round(period)) > 1e-6 * period:
            raise ValueError(f"step_duration={self.step_duration} must be an integer multiple of dt={self.time_step}")
        if self.compile_environment and (self.backend != "jax" or round(period) != 1):
            raise ValueError("compile_environment needs backend='jax' and one time step per environment step")
        if self.observation == "pixels" and not isinstance(self, EncodingConfig):
            raise ValueError(f"model={self.model!r} cannot learn from pixels; {PIXEL_COMBINATIONS}")
        if self.device == "gpu" and self.backend != "jax":
            raise ValueError(f"device='gpu' applies to backend='jax' only, got backend={self.backend!r}")
        return self

    @property
    def wrapper_pairs(self) -> list[tuple[str, dict[str, Any]]]:
        return [(wrapper.entry_point, wrapper.kwargs) for wrapper in self.wrappers]

    def select(self, *names: str) -> dict[str, Any]:
        """Return the named settings, as keyword arguments."""
        return {name: getattr(self, name) for name in names}

    @property
    def time_step(self) -> float:
        """The simulator's dt, in seconds."""
        return self.dt or self.step_duration


class EncodingConfig(RunConfig):
    """Settings of the models that have an encoder, and can learn from pixels."""

    encoder: str = declare_setting("grid", "grid, ssp, raw or one-hot.")
    image_encoder: Literal["regressor", "ssp-layer", "cnn"] = declare_setting(
        "regressor", "For pixels: regressor, ssp-layer or cnn."
    )
    regressor_variant: Literal["moments", "thesis"] = declare_setting(
        "moments", "Architecture of the regressor: moments or thesis."
    )
    regressor_path: str | None = declare_setting(None, "Run directory or checkpoint whose trained regressor is reused.")
    regressor_samples: int = declare_setting(25_000, "Images that train the regressor.", ge=2, le=400_000)
    regressor_validation_samples: int = declare_setting(
        5000, "Images, from other episodes, that validate it.", ge=2, le=100_000
    )
    regressor_epochs: int = declare_setting(3, "Passes over the training images, for the variant thesis.", ge=1)
    spiking_regressor: bool = declare_setting(False, "Convert the regressor to spiking neurons.")
    regressor_max_rate: float = declare_setting(
        10_000.0, "Rate of the spiking regressor's most active neurons, in Hz.", gt=0
    )

    @model_validator(mode="after")
    def check_image_encoder(self) -> Self:
        if self.observation != "pixels":
            if self.image_encoder != "regressor" or self.spiking_regressor or self.regressor_path:
                raise ValueError("image_encoder, spiking_regressor and regressor_path need observation='pixels'")
            return self
        if self.model == "actor-critic":
            is_supported = self.image_encoder == "regressor" and not (
                self.spiking_regressor and self.time_step != self.step_duration
            )
        else:
            is_supported = not self.spiking_regressor and (self.image_encoder, self.encoder) != ("ssp-layer", "raw")
        if not is_supported or self.compile_environment:
            given = self.select("model", "image_encoder", "encoder", "spiking_regressor")
            raise ValueError(f"this combination cannot learn from pixels: {given}; {PIXEL_COMBINATIONS}")
        return self


class ActorCriticConfig(EncodingConfig):
    """Settings of the spiking actor-critic. Keyword arguments override the preset."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "thesis": {
            "rule": "thesis",
            "critic_rate": 0.8,
            "actor_rate": 0.75,
            "discount": 0.94,
            "neuron_count": 4000,
            "cells_per_module": 40,
            "input_fraction": 1.0,
            "sparsity": 0.35,
            "length_scale": 3.0,
            "scale_range": 2.7,
        },
    }

    rate_settings = ("critic_rate", "actor_rate")
    encoding_settings = (
        "encoder",
        "sparsity",
        "max_rate",
        "length_scale",
        "scale_range",
        "cells_per_module",
        "input_fraction",
        "pointer_size",
        "rule",
        "centering",
    )

    model: Literal["actor-critic"] = "actor-critic"
    encoder: Literal["grid", "ssp", "raw", "one-hot"] = declare_setting("grid", "grid, ssp, raw or one-hot.")
    neuron_type: Literal["ExactLIF", "LIF", "LIFRate", "RectifiedLinear", "SpikingRectifiedLinear"] = declare_setting(
        "ExactLIF", "ExactLIF, LIF, LIFRate, RectifiedLinear or SpikingRectifiedLinear."
    )
    neuron_count: int | None = declare_setting(
        None,
        "Neurons in the encoder; by default 2,000 to 8,000, from the observation space. Not for one-hot.",
        ge=1,
        le=1_000_000,
    )
    sparsity: float | None = declare_setting(
        None,
        "Fraction of the neurons that are active; by default 0.17, or 0.1 to 0.02 for discrete states.",
        gt=0,
        lt=1,
    )
    max_rate: float = declare_setting(300.0, "Firing rate at the largest drive, in Hz.", gt=0, lt=500)
    length_scale: float | None = declare_setting(
        None,
        "Inverse median frequency of grid and ssp, in scale units per radian; by default from the dimension count.",
        gt=0,
    )
    scale_range: float = declare_setting(5.5, "Factor by which a frequency scale can differ from the median.", ge=1)
    cells_per_module: int = declare_setting(24, "Grid cells that share one scale and orientation.", ge=1)
    input_fraction: float = declare_setting(
        0.125, "Fraction of the continuous variables that a grid module reads, but at least four.", ge=0, le=1
    )
    pointer_size: int = declare_setting(512, "Dimensionality of the ssp encoder's semantic pointer.", ge=3)
    bin_count: int = declare_setting(6, "Bins per continuous variable of the one-hot encoder.", ge=1)
    observation_scale: list[Annotated[float, Field(gt=0)]] | None = declare_setting(
        None, "Scale unit of each continuous variable; by default its standard deviation during calibration."
    )
    calibration_steps: int = declare_setting(
        2000, "Observations over which the scale units are estimated.", ge=2, le=10**9
    )
    rule: Literal["trace", "thesis"] = declare_setting("trace", "Learning rule: trace or thesis.")
    critic_rate: float = declare_setting(0.35, "Step size of the value; 1 cancels a TD(0) error in one update.", ge=0)
    actor_rate: float = declare_setting(0.25, "Step size of the action preferences.", ge=0)
    discount: float = declare_setting(0.995, "Discount factor per environment step.", ge=0, le=1)
    critic_trace_decay: float = declare_setting(0.89, "The critic's lambda; 0 gives TD(0). Trace rule.", ge=0, le=1)
    actor_trace_decay: float = declare_setting(0.66, "The actor's lambda. Trace rule.", ge=0, le=1)
    centering: float = declare_setting(
        0.42, "Fraction of a neuron's mean rate that is subtracted. Trace rule.", ge=0, le=1
    )
    entropy_weight: float = declare_setting(0.015, "Weight of a discrete policy's entropy bonus. Trace rule.", ge=0)
    bound_weight: float = declare_setting(0.1, "Weight of the penalty on a Gaussian mean outside the bounds.", ge=0)
    noise_decay_steps: float = declare_setting(
        10_000.0, "Learning steps after which a Gaussian policy's variance has halved.", ge=1
    )

    @property
    def time_step(self) -> float:
        return self.dt or (STOCK_LIF_DT if self.neuron_type == "LIF" else self.step_duration)

    @model_validator(mode="after")
    def check_neuron_type(self) -> Self:
        if self.neuron_type == "LIF" and self.time_step > MAX_STOCK_LIF_DT:
            raise ValueError(f"neuron_type='LIF' needs dt <= {MAX_STOCK_LIF_DT}, got dt={self.dt}; use ExactLIF")
        return self


class STQNConfig(RunConfig):
    """Settings of STQN. Keyword arguments override the preset."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "paper": {
            "grid_size": 24,
            "heading_count": 1,
            "update_distance": 24.0,
            "current_distance": 32.0,
            "successor_discount": 0.9,
            "inverse_temperature": 32.0,
            "replay_length": 20,
            "max_spike_count": 96,
        },
    }

    rate_settings = ("replay_rate",)
    encoding_settings = ("grid_size", "heading_count")

    model: Literal["stqn"] = "stqn"
    max_steps: int = Field(default=2_000_000, ge=0)
    step_duration: float = Field(default=0.125, gt=0, le=100)
    grid_size: int = declare_setting(32, "Place cells per side of the table.", ge=2, le=80)
    update_distance: float = declare_setting(10.0, "l_U: radius of the successor rule's sets, in pixels.", gt=0)
    current_distance: float = declare_setting(14.0, "l_C: radius of the current place cells, in pixels.", gt=0)
    successor_rate: float = declare_setting(0.01, "eta of the successor representation; 0 switches it off.", ge=0, le=1)
    successor_discount: float = declare_setting(0.5, "gamma of the successor representation, per frame.", ge=0, lt=1)
    phase_decay: float = declare_setting(
        1.0, "k: attenuation per quarter theta cycle; 0 switches precession off.", ge=0, le=20
    )
    heading_count: int = declare_setting(
        8, "Preferred headings per place cell; 1 switches heading tuning off.", ge=1, le=64
    )
    pfc_count: int = declare_setting(64, "Prefrontal classifier cells.", ge=2, le=4096)
    inverse_temperature: float = declare_setting(128.0, "beta of the classifiers' sigmoid.", gt=0)
    replay_rate: float = declare_setting(3.0, "alpha: initial learning rate of replay.", ge=0)
    anneal_frames: float = declare_setting(1e5, "Frames after which alpha has halved.", gt=0)
    replay_length: int = declare_setting(60, "L: maximum frames per replay.", ge=1, le=10_000)
    replay_decay: float = declare_setting(
        0.95, "lambda: share of the feedback passed to the preceding frame.", ge=0, le=1
    )
    max_spike_count: int = declare_setting(
        32, "Place-cell spikes per frame above which the run stops with an error.", ge=1
    )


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


CONFIG_TYPES: dict[str, type[RunConfig]] = {
    model: config_type
    for config_type in (ActorCriticConfig, STQNConfig, ArtCriticConfig, FixedPolicyConfig, PeerConfig)
    for model in get_args(config_type.model_fields["model"].annotation)
}
