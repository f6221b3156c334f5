"""Comparison of settings as they are stored. It imports no user's module, and NaN equals itself."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.config_files import create_config, format_config

UNSET = "unset"

type FlatSettings = dict[str, str]  # Dotted name -> value as JSON


def flatten_settings(values: Mapping[str, Any], prefix: str = "") -> FlatSettings:
    """Return each value that is set, with nested ones under names such as env_kwargs.gravity."""
    settings: FlatSettings = {}
    for key, value in values.items():
        name = prefix + (json.dumps(key) if "." in key else key)
        if isinstance(value, Mapping) and (value or not prefix):
            settings |= flatten_settings(value, f"{name}.")
        elif value is not None:
            settings[name] = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return settings


def flatten_config(config: RunConfig) -> FlatSettings:
    return flatten_settings(tomllib.loads(format_config(config)))


def adopt_stored_components(config: RunConfig, stored: Mapping[str, Any]) -> RunConfig:
    """Replace each automatic component with the one in `stored`, if that is among those that it can select."""
    components = config.get_components()
    return config.select_components(
        lambda name, automatic: [x for x in automatic.parts if components[name].get_name(x) == stored.get(name)]
    )


def flatten_stored_config(values: Mapping[str, Any]) -> FlatSettings:
    """Return the settings of a config.toml as this release would write them: releases differ in the defaults.

    Those that name a user's module:Class, or are not valid here, are returned as they are.
    """
    if not any(isinstance(value, str) and ":" in value for name, value in values.items() if name != "env_id"):
        with suppress(ImportError, ValueError):
            return flatten_config(create_config(values))
    return flatten_settings(values)


def find_differences(variants: Iterable[FlatSettings]) -> list[str]:
    """Return the names of the settings that are not the same in all of `variants`."""
    first, *others = variants
    names = dict.fromkeys(name for settings in (first, *others) for name in settings)
    return [name for name in names if any(settings.get(name) != first.get(name) for settings in others)]


def format_settings(settings: FlatSettings, names: Iterable[str]) -> str:
    return ", ".join(f"{name}={settings.get(name, UNSET)}" for name in names)
