"""The settings of the spiking actor-critic."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from nengo_rl.config.encoding import EncodingConfig
from nengo_rl.config.run import declare_setting

STOCK_LIF_DT = 0.001
MAX_STOCK_LIF_DT = 0.002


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
