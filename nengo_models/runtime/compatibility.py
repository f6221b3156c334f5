"""Whether a checkpoint applies to a model."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import PydanticUndefined

from nengo_rl.envs.factory import EnvironmentSource
from nengo_rl.envs.layers import check_state
from nengo_rl.runtime.checkpoint import FORMAT_VERSION, Checkpoint
from nengo_rl.runtime.config import RunConfig, get_config_type
from nengo_rl.runtime.config_files import create_config, select_applicable
from nengo_rl.runtime.imports import check_imports
from nengo_rl.runtime.runner import Runner
from nengo_rl.runtime.values import decode_value, encode_value


def create_stored_config(stored: Mapping[str, Any], path: Path, overrides: Mapping[str, Any]) -> RunConfig:
    """Return the configuration of the settings `stored`, which were read from `path`, and of `overrides`."""
    check_imports(stored, overrides, path)
    # A user's class can have moved, and then its stored name cannot be imported.
    classes = {name: value for name, value in overrides.items() if ":" in str(stored.get(name)) and name != "env_id"}
    values = {**stored, **classes}
    try:
        values = select_applicable(values, get_config_type(values).model_fields)
    except ValueError as error:
        raise ValueError(f"Cannot read the configuration of {path}: {error}") from error
    return create_config(values, **overrides)


def create_loaded_config(
    checkpoint: Checkpoint, path: Path, env: EnvironmentSource | None, settings: Mapping[str, Any]
) -> RunConfig:
    """Return the configuration for the arguments of `Agent.load`."""
    stored = {name: value for name, value in checkpoint.config.items() if name not in ("backend", "device")}
    if isinstance(env, str):
        settings = {**settings, "env_id": env}
    elif env is not None:
        stored |= {"env_id": None, "env_kwargs": {}}
    config = create_stored_config(stored, path, settings)
    if env is None and config.env_id is None:
        raise ValueError(
            f"{path} was trained on a factory, or on a wrapped or modified instance, which no id rebuilds; "
            "pass the environment as env, or to 'nengo-rl evaluate' as --env-id"
        )
    return config


def check_settings(checkpoint: Checkpoint, path: str | PathLike[str], config: RunConfig) -> None:
    ignored = config.find_ignored_settings(dict(config))
    for name, value in config:
        declaration = config.get_declaration(name)
        if declaration.defines_encoding and name not in ignored:
            stored = decode_value(checkpoint.config.get(name, config.get_default(name)))
            is_renamed = declaration.component and ":" in stored and ":" in value
            if stored is not PydanticUndefined and not is_renamed and encode_value(stored) != encode_value(value):
                raise ValueError(
                    f"{path} was trained with {name}={stored!r}; its weights do not apply to {name}={value!r}"
                )


def check_compatibility(checkpoint: Checkpoint, path: str | PathLike[str], config: RunConfig, runner: Runner) -> None:
    """Raise a ValueError, which names what differs, unless the state of `checkpoint` applies to `runner`."""
    if checkpoint.spaces != (spaces := runner.driver.describe_spaces()):
        raise ValueError(f"{path} was trained on ({checkpoint.spaces}), but the environment has ({spaces})")
    check_state(runner.driver.env, checkpoint.latest.environment)
    state, stored = runner.get_state(), checkpoint.latest.state
    for key, value in state.items():
        if key in stored and stored[key].shape != value.shape:
            raise ValueError(f"{key} has shape {stored[key].shape} in {path}, but the model needs {value.shape}")
    check_settings(checkpoint, path, config)
    if unused := sorted(stored.keys() - state.keys()):
        raise ValueError(f"{path} has the learned state {unused}, but the model has only {sorted(state)}")
    if checkpoint.format_version == FORMAT_VERSION and (missing := sorted(state.keys() - stored.keys())):
        raise ValueError(f"The model has the learned state {missing}, but {path} has only {sorted(stored)}")
    for key, seed in runner.get_ensemble_seeds().items():
        if checkpoint.ensemble_seeds.get(key, seed) != seed:
            raise ValueError(
                f"The ensemble {key} has other tuning curves than in {path}: adding or removing an object changes "
                f"Nengo's seeds. Restore the controller, or give that ensemble seed={checkpoint.ensemble_seeds[key]}"
            )
