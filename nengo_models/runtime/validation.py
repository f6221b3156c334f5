"""Strict validation of settings, with one-line errors."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True, arbitrary_types_allowed=True
    )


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
