"""The configuration of a run. Its class is generated from the constructors of the model and its components."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, cast, get_args, get_origin

import numpy as np
from pydantic import Field, create_model, field_validator, model_serializer, model_validator

from nengo_rl.runtime.episode_log import FIXED_COLUMNS, PHASE_COLUMN
from nengo_rl.runtime.model import Model, Preprocessor
from nengo_rl.runtime.validation import Settings, validate_settings
from nengo_rl.runtime.values import decode_value, encode_value
from nengo_rl.settings import Component, Declaration, Parameter, declare_setting, find_settings, get_parameters

DEFAULT_MODEL = "actor-critic"
MAX_PHASE_COUNT = 1000
BUDGET_SETTINGS = ("max_steps", "max_episodes", "stop_when_solved")  # Phases replace them.
MODELS = Component("nengo_rl.models", Model)
PREPROCESSORS = Component("nengo_rl.observations", Preprocessor)


class WrapperConfig(Settings):
    entry_point: str
    kwargs: dict[str, Any] = Field(default_factory=dict)


class TableSettings(Settings):
    """A table within a configuration. TOML has no None, so those values are not written."""

    @model_serializer(mode="wrap")
    def omit_unset_values(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value is not None}


class LesionConfig(TableSettings):
    """The arguments of `Agent.lesion`."""

    target: str
    fraction: float | None = None
    indices: list[int] | None = None
    seed: int | None = Field(None, ge=0, lt=2**63)


class Phase(TableSettings):
    """A part of a protocol. Its `env_kwargs` are added to those of the run."""

    name: str = Field(min_length=1)
    episodes: int | None = Field(None, ge=1)
    steps: int | None = Field(None, ge=1)
    is_learning: bool = True
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    lesion: LesionConfig | None = None

    @model_validator(mode="after")
    def check_length(self) -> Self:
        if (self.episodes is None) == (self.steps is None):
            raise ValueError("a phase needs either episodes or steps, and not both")
        return self


class RunConfig(Settings):
    """Settings that every model has. `create_config` returns a subclass that has the model's too."""

    model_type: ClassVar[Any] = Model
    user_types: ClassVar[Mapping[str, type]] = {}  # The model and the components without an entry point, by name.

    env_id: Annotated[str | None, declare_setting("Gymnasium id, optionally as module:Name-v0.")] = None
    model: Annotated[str, declare_setting("The model.", component=MODELS, defines_encoding=True)] = DEFAULT_MODEL
    preset: Annotated[str, declare_setting("Named set of values: default, or one of the model's.")] = "default"
    seed: Annotated[int, declare_setting("Seed of the network and of every episode.", defines_encoding=True)] = Field(
        0, ge=0, lt=2**63
    )
    backend: Annotated[Literal["jax", "nengo", "nengo-dl"], declare_setting("Simulator.")] = "jax"
    device: Annotated[Literal["cpu", "gpu"], declare_setting("Device of the jax backend.")] = "cpu"
    compile_environment: Annotated[
        bool, declare_setting("Run Pong, CartPole, Pendulum or a functional environment inside the loop.")
    ] = False
    max_steps: Annotated[int, declare_setting("Total environment steps of the run."), Field(ge=0)] = 150_000
    max_episodes: Annotated[
        int | None, declare_setting("Total episodes of the run; no limit by default."), Field(ge=1)
    ] = None
    stop_when_solved: Annotated[
        bool, declare_setting("Stop when the mean return of 20 episodes reaches the threshold.")
    ] = False
    phases: Annotated[
        list[Phase],
        declare_setting("A protocol: tables with a name, episodes or steps, env_kwargs, lesion and is_learning."),
    ] = Field(default_factory=list, max_length=MAX_PHASE_COUNT)
    logged_info: Annotated[
        list[str], declare_setting("Numeric info fields whose last value in each episode is logged.")
    ] = Field(default_factory=list)
    reward_threshold: Annotated[
        float | None, declare_setting("Return that counts as solved; the environment's by default.")
    ] = None
    checkpoint_interval: Annotated[
        float, declare_setting("Seconds between a run directory's checkpoints."), Field(gt=0)
    ] = 30.0
    tensorboard: Annotated[bool, declare_setting("Write TensorBoard logs to the run directory.")] = False
    observation: Annotated[
        str, declare_setting("What the model observes.", component=PREPROCESSORS, defines_encoding=True)
    ] = "state"
    env_kwargs: Annotated[dict[str, Any], declare_setting("Keyword arguments of gymnasium.make.")] = Field(
        default_factory=dict
    )
    wrappers: Annotated[list[WrapperConfig], declare_setting("Wrappers as module:Class, innermost first.")] = Field(
        default_factory=list
    )
    step_duration: Annotated[
        float, declare_setting("Simulated seconds per environment step.", defines_encoding=True), Field(gt=0, le=100)
    ] = 0.05
    dt: Annotated[
        float | None,
        declare_setting("Time step in seconds; by default step_duration, or 0.001 with synapses or stock LIF neurons."),
        Field(ge=1e-5),
    ] = None

    if TYPE_CHECKING:  # The model's settings.

        def __getattr__(self, name: str) -> Any: ...

    @classmethod
    def get_declaration(cls, name: str) -> Declaration:
        return next(item for item in reversed(cls.model_fields[name].metadata) if isinstance(item, Declaration))

    @classmethod
    def describe_setting(cls, name: str) -> str:
        """Return the description of a setting, and its values if they are few."""
        declaration, annotation = cls.get_declaration(name), cls.model_fields[name].annotation
        choices = get_args(annotation) if get_origin(annotation) is Literal else ()
        choices = (*declaration.component.names, "module:Class") if declaration.component else choices
        return declaration.description + (f" One of: {', '.join(map(str, choices))}." if choices else "")

    @classmethod
    def get_preset(cls, name: Any) -> Mapping[str, Any]:
        presets = {"default": {}, **cls.model_type.presets}
        if not isinstance(name, str) or name not in presets:
            raise ValueError(f"unknown preset {name!r}; expected one of {', '.join(presets)}")
        return presets[name]

    @classmethod
    def get_defaults(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the defaults that the preset, or else a selected component's `setting_defaults`, replaces."""
        selected = cls.resolve_components(values).values()
        defaults = {name: value for x in selected for name, value in getattr(x, "setting_defaults", {}).items()}
        return defaults | {**cls.get_preset(values.get("preset", "default"))}

    @model_validator(mode="before")
    @classmethod
    def prepare_values(cls, values: Any) -> Any:
        """Apply the defaults, and convert tagged tables, NumPy values, classes and sequences."""
        values = cls.get_defaults(values) | decode_value(values)
        for name in values.keys() & cls.model_fields.keys():
            annotation, value = str(cls.model_fields[name].annotation), values[name]
            if component := cls.get_declaration(name).component:
                values[name] = component.get_name(value)
            elif isinstance(value, list | tuple | np.ndarray) and ("list" in annotation or "tuple" in annotation):
                elements = value.tolist() if isinstance(value, np.ndarray) else value
                values[name] = list(elements) if "list" in annotation else tuple(elements)
        return values

    @field_validator("wrappers", mode="before")
    @classmethod
    def expand_wrapper_names(cls, wrappers: Any) -> Any:
        if not isinstance(wrappers, list):
            return wrappers
        return [{"entry_point": wrapper} if isinstance(wrapper, str) else wrapper for wrapper in wrappers]

    @model_validator(mode="after")
    def check_combination(self) -> Self:
        self.export_settings()
        period = self.step_duration / (self.dt or self.step_duration)
        if abs(period - round(period)) > 1e-6 * period:
            raise ValueError(f"step_duration={self.step_duration} must be an integer multiple of dt={self.dt}")
        if self.compile_environment and (self.backend != "jax" or round(period) != 1):
            raise ValueError("compile_environment needs backend='jax' and one time step per environment step")
        if self.device == "gpu" and self.backend != "jax":
            raise ValueError(f"device='gpu' applies to backend='jax' only, got backend={self.backend!r}")
        if self.logged_info and self.compile_environment:
            raise ValueError("logged_info needs compile_environment=False: a compiled environment has no info")
        if reserved := {*self.logged_info} & {*FIXED_COLUMNS, PHASE_COLUMN}:
            raise ValueError(f"logged_info cannot have {min(reserved)!r}, which is a column of episodes.csv already")
        for name, selection in self.find_ignored_settings(dict(self)).items():
            if name in self.model_fields_set and (value := getattr(self, name)) != self.get_default(name):
                raise ValueError(f"{name}={value!r} has no effect with {selection}; remove it")
        self.model_type.check_config(self)
        self.get_component("observation").check_config(self)
        return self

    def get_default(self, name: str) -> Any:
        return self.get_defaults(dict(self)).get(name, type(self).model_fields[name].default)

    @classmethod
    @cache
    def get_components(cls) -> dict[str, Component]:
        return {name: component for name in cls.model_fields if (component := cls.get_declaration(name).component)}

    @classmethod
    def resolve_components(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the class that each component setting selects, given `values` and the defaults."""
        preset, types = cls.get_preset(values.get("preset", "default")), {}
        for name, component in cls.get_components().items():
            value = values.get(name, preset.get(name, cls.model_fields[name].default))
            types[name] = cls.user_types.get(str(value)) or component.resolve_type(name, value)
        return types

    def get_component(self, name: str) -> Any:
        return self.resolve_components(dict(self))[name]

    @classmethod
    def find_ignored_settings(cls, values: Mapping[str, Any]) -> dict[str, str]:
        """Return the settings that have no effect given `values`, each with the selection at fault."""
        ignored = dict.fromkeys(BUDGET_SETTINGS if values.get("phases") else (), "phases")
        preset = cls.get_preset(values.get("preset", "default"))
        for name, other, required in cls._list_requirements():
            value = values.get(other, preset.get(other, cls.model_fields[other].default))
            if encode_value(decode_value(value)) != encode_value(required):
                ignored[name] = f"{other}={value!r}"
        return ignored | cls._find_ignored_settings(tuple(cls.resolve_components(values).items()))

    @classmethod
    @cache
    def _list_requirements(cls) -> list[tuple[str, str, Any]]:
        return [(name, *item) for name in cls.model_fields for item in cls.get_declaration(name).requires.items()]

    @classmethod
    @cache
    def _find_ignored_settings(cls, selection: tuple[tuple[str, type], ...]) -> dict[str, str]:
        used = get_accepted_names(selected for _, selected in selection)
        ignored: dict[str, str] = {}
        for setting, selected in selection:
            component = cls.get_components()[setting]
            others = {name for choice in iterate_choices(setting, component) for name in find_settings(choice)}
            names = others - used | {*getattr(selected, "ignored_settings", ())}
            ignored |= dict.fromkeys(sorted(names), f"{setting}={component.get_name(selected)!r}")
        return ignored

    def find_automatic_components(self) -> dict[str, Any]:
        """Return the selected classes that stand for one of their `parts`, which `list_candidates` ranks."""
        return {name: x for name, x in self.resolve_components(dict(self)).items() if hasattr(x, "list_candidates")}

    def select_components(self, list_candidates: Callable[[str, Any], Sequence[Any]]) -> RunConfig:
        """Replace each automatic component with its first candidate for which every given setting takes effect.

        Args:
            list_candidates: Returns the candidates for the name of a setting and its automatic class.
        """
        config: RunConfig = self
        for name, automatic in self.find_automatic_components().items():
            variants = [config.get_values() | {name: candidate} for candidate in list_candidates(name, automatic)]
            accepted = (values for values in variants if not self.find_ignored_settings(values).keys() & values.keys())
            config = validate_settings(type(self), next(accepted, variants[0])) if variants else config
        return config

    def get_model_settings(self, cls: type | None = None) -> dict[str, Any]:
        """Return the keyword arguments of the model's constructor, or of the preprocessor `cls`."""
        types, values = self.resolve_components(dict(self)), dict(self)
        names = get_accepted_names([cls] if cls else [types[name] for name in types if name != "observation"])
        names -= RunConfig.model_fields.keys() | self.find_ignored_settings(values).keys()
        return {name: types.get(name, value) for name, value in values.items() if name in names}

    def export_settings(self) -> dict[str, Any]:
        """Return the settings that take effect, without those left at None, in the types of JSON and TOML."""
        ignored, settings = {*self.find_ignored_settings(dict(self))}, {}
        if automatic := self.find_automatic_components():  # The defaults depend on the selection.
            ignored |= type(self).model_fields.keys() - {*RunConfig.model_fields, *self.model_fields_set, *automatic}
        for name, value in self.model_dump().items():
            if name not in ignored and not (value is None and self.get_default(name) is None):
                try:
                    settings[name] = encode_value(value)
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
        return settings

    def get_values(self) -> dict[str, Any]:
        """Return values that `create_config` turns into this configuration, without any import by name."""
        values = self.export_settings()
        return values | {
            name: self.user_types[values[name]] for name in self.get_components() if values.get(name) in self.user_types
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_config, (self.get_values(),)

    @property
    def wrapper_pairs(self) -> list[tuple[str, dict[str, Any]]]:
        return [(wrapper.entry_point, wrapper.kwargs) for wrapper in self.wrappers]

    def select_values(self, *names: str) -> dict[str, Any]:
        """Return the named settings, as keyword arguments."""
        return {name: getattr(self, name) for name in names}


def get_accepted_names(types: Iterable[type]) -> set[str]:
    return {name for cls in types for name in (*get_parameters(cls), *find_settings(cls))}


def iterate_choices(setting: str, component: Component) -> Iterator[type]:
    """Yield the registered classes of a component whose settings belong to the model; none for `model` itself."""
    if component is not MODELS:
        yield from (component.resolve_type(setting, name) for name in component.names)


def find_components(settings: Mapping[str, Parameter]) -> dict[str, Component]:
    declarations = {name: cast(Declaration, parameter.declaration) for name, parameter in settings.items()}
    return {name: declaration.component for name, declaration in declarations.items() if declaration.component}


def create_field(parameter: Parameter) -> tuple[Any, Any]:
    declaration = cast(Declaration, parameter.declaration)
    annotation = str if declaration.component else parameter.annotation
    default = declaration.component.get_name(parameter.default) if declaration.component else parameter.default
    return Annotated[annotation, declaration, Field(**declaration.constraints)], default


@cache
def create_config_type(model_type: Any, selected: tuple[tuple[str, type], ...]) -> type[RunConfig]:
    """Return the class with the settings of `model_type`, of every registered component, and of `selected`."""
    own = find_settings(model_type)
    settings: dict[str, Parameter] = {}
    components = find_components(own) | {"observation": PREPROCESSORS}
    for name, component in components.items():
        for choice in iterate_choices(name, component):
            settings |= find_settings(choice)
    for _, selected_type in selected:
        settings |= find_settings(selected_type)
    settings = own | settings | own
    if reserved := [name for name in settings if name in RunConfig.model_fields or hasattr(RunConfig, name)]:
        raise ValueError(f"the parameter name {reserved[0]!r} of {model_type.__name__} is reserved; rename it")
    fields: dict[str, Any] = {name: create_field(parameter) for name, parameter in settings.items()}
    for name, default in {**model_type.run_defaults, "model": MODELS.get_name(model_type)}.items():
        fields[name] = fields[name][0] if name in fields else RunConfig.model_fields[name].rebuild_annotation(), default
    config_type = create_model(f"{model_type.__name__}Config", __base__=RunConfig, **fields)
    config_type.model_type = model_type
    config_type.user_types = {
        (components | {"model": MODELS})[name].get_name(cls): cls for name, cls in (("model", model_type), *selected)
    }
    return config_type


def get_config_type(values: Mapping[str, Any]) -> type[RunConfig]:
    """Return the class of the configuration for the model and the components that `values` select."""
    model_type = MODELS.resolve_type("model", values.get("model", DEFAULT_MODEL))
    components = find_components(find_settings(model_type)) | {"observation": PREPROCESSORS}
    selected = tuple(
        (name, component.resolve_type(name, values[name]))
        for name, component in components.items()
        if name in values and component.get_name(values[name]) not in component.names
    )
    return create_config_type(model_type, selected)


def restore_config(values: Mapping[str, Any]) -> RunConfig:
    return get_config_type(values).model_validate(values)
