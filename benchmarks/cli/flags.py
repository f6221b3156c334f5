"""Command-line flags, generated from the settings' declarations."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import tyro

from nengo_rl.benchmarks.cli.literals import parse_assignments, parse_literal
from nengo_rl.runtime.config import MODELS, RunConfig, get_config_type
from nengo_rl.runtime.config_files import read_settings

LIST_METAVARS = {"env_kwargs": "KEY=VALUE ...", "wrappers": "MODULE:CLASS ..."}


def get_flag_type(annotation: Any) -> Any:
    """Return the scalar type, or the list of one, that parses a setting; None if it needs `parse_literal`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return get_flag_type(arguments[0])
    if origin is UnionType:
        types = [get_flag_type(argument) for argument in arguments if argument is not NoneType]
        return types[0] if len(types) == 1 else None
    if origin is Literal and all(isinstance(argument, str) for argument in arguments):
        return str
    if origin in (list, tuple) and (element_type := get_flag_type(arguments[0])) in (int, float, str):
        return list[element_type]  # type: ignore[valid-type]
    return annotation if annotation in (bool, int, float, str) else None


def create_flag(config_type: type[RunConfig], name: str) -> tuple[str, Any, Any]:
    """Return a dataclass field whose default is None, so that only given flags override a file."""
    field = config_type.model_fields[name]
    default = config_type.get_preset("default").get(name, field.default)
    default = default if isinstance(default, str | int | float | tuple) else "unset"
    prefix = "" if name in RunConfig.model_fields else f"[{config_type.model_fields['model'].default}] "
    flag_type = list[str] if name in LIST_METAVARS else get_flag_type(field.annotation)
    argument = tyro.conf.arg(
        metavar=LIST_METAVARS.get(name) if flag_type else "VALUE",
        help=prefix + config_type.describe_setting(name),
        help_behavior_hint=f"(default: {default})",
    )
    flag = dataclasses.field(default=None, metadata={"is_literal": flag_type is None})
    return name, Annotated[(flag_type or str) | None, argument], flag


def find_selected_types(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the values of --config, and of each flag that selects a class as module:Class."""
    words = [
        word for argument in arguments for word in (argument.split("=", 1) if argument[:2] == "--" else [argument])
    ]
    flags = {word[2:].replace("-", "_"): value for word, value in pairwise(words) if word.startswith("--")}
    values = read_settings(flags.pop("config", None))
    return values | {name: value for name, value in flags.items() if name == "model" or ":" in value}


def create_settings_type(arguments: Sequence[str]) -> type:
    """Return a dataclass with one optional flag per setting of the selected model and of every registered one."""
    selected = find_selected_types(arguments)
    flags: dict[str, Any] = {}
    for values in (selected, *({"model": name} for name in MODELS.names)):
        config_type = get_config_type(values)
        for name in config_type.model_fields:
            if name != "env_id" and name not in flags:
                flags[name] = create_flag(config_type, name)
    return dataclasses.make_dataclass("Settings", list(flags.values()), frozen=True)


def get_overrides(settings: Any) -> dict[str, Any]:
    """Return the settings that were given on the command line."""
    overrides = {
        field.name: parse_literal(value) if field.metadata["is_literal"] else value
        for field in dataclasses.fields(settings)
        if (value := getattr(settings, field.name)) is not None
    }
    if "env_kwargs" in overrides:
        overrides["env_kwargs"] = parse_assignments(overrides["env_kwargs"])
    return overrides
