"""Reading, merging and writing of configurations, with one-line errors."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from nengo_rl.config import CONFIG_TYPES, RunConfig

type ConfigSource = RunConfig | Mapping[str, Any] | str | PathLike[str] | None


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from None


def describe_problem(problem: Mapping[str, Any], valid_keys: Iterable[str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        matches = difflib.get_close_matches(key, list(valid_keys), n=1, cutoff=0.5)
        return f"unknown key {key!r}" + (f"; the nearest valid key is {matches[0]!r}" if matches else "")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        return f"{key} is required"
    return f"{key} = {problem['input']!r}: {message[0].lower()}{message[1:]}" if key else message


def validate_settings[T: BaseModel](settings_type: type[T], values: Mapping[str, Any]) -> T:
    """Return `settings_type(**values)`, or raise a ValueError that names each invalid key."""
    try:
        return settings_type.model_validate(dict(values))
    except ValidationError as error:
        problems = (describe_problem(problem, settings_type.model_fields) for problem in error.errors())
        raise ValueError(f"Invalid configuration: {'; '.join(problems)}") from None


def read_settings(source: ConfigSource) -> dict[str, Any]:
    if isinstance(source, RunConfig):
        return source.model_dump()
    return dict(source or {}) if source is None or isinstance(source, Mapping) else read_toml(source)


def create_config(source: ConfigSource = None, /, **overrides: Any) -> RunConfig:
    """Return the configuration of `source` (an instance, a mapping or a TOML path) and `overrides`.

    A preset supplies the values that are not given. If `overrides` names another preset than
    `source` does, that preset's values replace those of `source`.
    """
    values = read_settings(source)
    model = (values | overrides).get("model", "actor-critic")
    if not isinstance(model, str) or model not in CONFIG_TYPES:
        raise ValueError(f"Invalid configuration: unknown model {model!r}; expected one of {', '.join(CONFIG_TYPES)}")
    config_type = CONFIG_TYPES[model]
    if "preset" in values and overrides.get("preset", values["preset"]) != values["preset"]:
        preset_keys = {key for preset in config_type.presets.values() for key in preset}
        values = {key: value for key, value in values.items() if key not in preset_keys}
    return validate_settings(config_type, values | overrides)


def format_config(config: RunConfig) -> str:
    """Return TOML with every value that is set, which repeats the run."""
    return tomli_w.dumps(config.model_dump(exclude_none=True))
