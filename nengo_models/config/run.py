"""The settings that every model has."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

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
    can_learn_from_pixels: ClassVar[bool] = False
    runner_entry_point: ClassVar[str] = "nengo_rl.runtime.network_runner:NetworkRunner"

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
        if self.observation == "pixels" and not self.can_learn_from_pixels:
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
