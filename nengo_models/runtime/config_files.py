"""Reading, merging and writing of configurations, with one-line errors."""

import tomllib
from collections.abc import Container, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from nengo_rl.runtime.config import RunConfig, get_config_type
from nengo_rl.runtime.validation import validate_settings

type ConfigSource = RunConfig | Mapping[str, Any] | str | PathLike[str] | None


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from None


def read_settings(source: ConfigSource) -> dict[str, Any]:
    if isinstance(source, RunConfig):
        return source.get_values()
    return dict(source or {}) if source is None or isinstance(source, Mapping) else read_toml(source)


def create_config(source: ConfigSource = None, /, **overrides: Any) -> RunConfig:
    """Return the configuration of `source` (an instance, a mapping or a TOML path) and `overrides`.

    A preset supplies the values that are not given. If `overrides` names another preset than
    `source` does, that preset's values replace those of `source`.
    """
    values = read_settings(source)
    try:
        config_type = get_config_type(values | overrides)
    except ValueError as error:
        raise ValueError(f"Invalid configuration: {error}") from error
    if "preset" in values and overrides.get("preset", values["preset"]) != values["preset"]:
        preset_keys = {key for preset in config_type.model_type.presets.values() for key in preset}
        values = {key: value for key, value in values.items() if key not in preset_keys}
    return validate_settings(config_type, values | overrides)


def find_active_names(variants: Iterable[Mapping[str, Any]]) -> set[str]:
    """Return the settings that take effect with the model and the components of at least one of `variants`."""
    names: set[str] = set()
    for values in variants:
        config_type = get_config_type(values)
        names |= config_type.model_fields.keys() - config_type.find_ignored_settings(values).keys()
    return names


def select_applicable(values: Mapping[str, Any], optional_names: Container[str]) -> dict[str, Any]:
    """Return `values` without those of `optional_names` that would have no effect, such as another encoder's."""
    active_names = find_active_names([values])
    return {name: value for name, value in values.items() if name in active_names or name not in optional_names}


def format_config(config: RunConfig) -> str:
    """Return TOML with every setting that takes effect, which repeats the run."""
    return tomli_w.dumps(config.export_settings())
