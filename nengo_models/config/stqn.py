"""The settings of STQN."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from nengo_rl.config.run import RunConfig, declare_setting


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
