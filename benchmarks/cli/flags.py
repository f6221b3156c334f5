"""Command-line flags, generated from the configuration classes."""

import dataclasses
import tomllib
from typing import Annotated, Any, Literal, get_origin

import tyro
from pydantic.fields import FieldInfo

from nengo_rl.config import CONFIG_TYPES, EncodingConfig, RunConfig

LIST_FLAGS = {
    "env_kwargs": ("KEY=VALUE", str),
    "wrappers": ("MODULE:CLASS", str),
    "observation_scale": ("FLOAT", float),
}


def create_flag(name: str, field: FieldInfo, prefix: str) -> tuple[str, Any, Any]:
    """Return a dataclass field whose default is None, so that only given flags override a file."""
    default = field.default if isinstance(field.default, str | int | float) else "unset"
    annotation: Any = str if get_origin(field.annotation) is Literal else field.annotation
    metavar: str | None = None
    if name in LIST_FLAGS:
        metavar, element_type = LIST_FLAGS[name]
        metavar, annotation = f"{metavar} ...", list[element_type]  # type: ignore[valid-type]
    argument = tyro.conf.arg(
        metavar=metavar, help=f"{prefix}{field.description}", help_behavior_hint=f"(default: {default})"
    )
    return name, Annotated[annotation | None, argument], dataclasses.field(default=None)


def create_settings_type() -> type:
    """Return a dataclass with one optional flag per setting of any model."""
    flags = {}
    config_types: dict[str, type[RunConfig]] = {"": RunConfig, "with an encoder": EncodingConfig, **CONFIG_TYPES}
    for model, config_type in config_types.items():
        for name, field in config_type.model_fields.items():
            if name != "env_id" and name not in flags:
                flags[name] = create_flag(name, field, f"[{model}] " if model else "")
    return dataclasses.make_dataclass("Settings", list(flags.values()), frozen=True)


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Parse KEY=VALUE, where VALUE is a TOML value, True, False, or else a string."""
    key, separator, text = assignment.partition("=")
    if not separator:
        raise ValueError(f"--env-kwargs expects KEY=VALUE, got {assignment!r}")
    try:
        return key, tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text


def get_overrides(settings: Any) -> dict[str, Any]:
    """Return the settings that were given on the command line."""
    overrides = {name: value for name, value in dataclasses.asdict(settings).items() if value is not None}
    if "env_kwargs" in overrides:
        overrides["env_kwargs"] = dict(map(parse_assignment, overrides["env_kwargs"]))
    return overrides
