"""The checkpoint format: named arrays and versioned JSON. See docs/checkpoints.md."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nengo_rl.config import RunConfig
from nengo_rl.runtime.config_files import create_config
from nengo_rl.runtime.files import open_atomic

FORMAT_VERSION = 2
FILE_NAME = "checkpoint.npz"


class Snapshot(NamedTuple):
    """The learned state of a model after `step_count` environment steps."""

    state: Mapping[str, NDArray]
    step_count: int


@dataclass(frozen=True)
class Checkpoint:
    """`latest` serves evaluation; training resumes from `boundary`, the last episode's end."""

    config: dict[str, Any]
    spaces: str
    latest: Snapshot
    boundary: Snapshot
    history: Mapping[str, NDArray]
    observation_origin: list[float] | None
    timing: dict[str, float]
    regressor: Mapping[str, NDArray] = field(default_factory=dict)


def write_checkpoint(path: str | PathLike[str], checkpoint: Checkpoint) -> None:
    metadata = {
        "format_version": FORMAT_VERSION,
        "config": checkpoint.config,
        "spaces": checkpoint.spaces,
        "step_count": checkpoint.latest.step_count,
        "boundary_step_count": checkpoint.boundary.step_count,
        "observation_origin": checkpoint.observation_origin,
        "timing": checkpoint.timing,
    }
    groups = {"state": checkpoint.latest.state, "history": checkpoint.history, "regressor": checkpoint.regressor}
    if checkpoint.boundary.step_count != checkpoint.latest.step_count:
        groups["boundary"] = checkpoint.boundary.state
    arrays: dict[str, Any] = {
        f"{group}/{name}": value for group, values in groups.items() for name, value in values.items()
    }
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, metadata=json.dumps(metadata), **arrays)


def read_checkpoint(path: str | PathLike[str]) -> Checkpoint:
    """Read a checkpoint file, or that of a run directory."""
    path = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        metadata = json.loads(arrays["metadata"].item())
        version = metadata["format_version"]
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is truncated or is not a checkpoint: expected a complete .npz archive with metadata, "
            f"got {path.stat().st_size} bytes ({error})"
        ) from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this release of nengo-rl reads version {FORMAT_VERSION}"
        )

    def get_group(group: str) -> dict[str, NDArray]:
        return {name.partition("/")[2]: value for name, value in arrays.items() if name.startswith(f"{group}/")}

    return Checkpoint(
        metadata["config"],
        metadata["spaces"],
        Snapshot(get_group("state"), metadata["step_count"]),
        Snapshot(get_group("boundary") or get_group("state"), metadata["boundary_step_count"]),
        get_group("history"),
        metadata["observation_origin"],
        metadata["timing"],
        get_group("regressor"),
    )


def check_compatibility(
    checkpoint: Checkpoint, path: str | PathLike[str], config: RunConfig, spaces: str, state: Mapping[str, NDArray]
) -> None:
    """Raise a ValueError unless the weights of `checkpoint` apply to a model with these properties."""
    if checkpoint.spaces != spaces:
        raise ValueError(f"{path} was trained on ({checkpoint.spaces}), but the environment has ({spaces})")
    for name, value in state.items():
        shape = getattr(checkpoint.latest.state.get(name, value), "shape", None)
        if shape != value.shape:
            raise ValueError(f"{name} has shape {shape} in {path}, but the model needs {value.shape}")
    stored = create_config(checkpoint.config)
    for name in (*stored.encoding_settings, "model", "seed", "observation"):
        if (setting := getattr(config, name, None)) != getattr(stored, name):
            raise ValueError(
                f"{path} was trained with {name}={getattr(stored, name)!r}; "
                f"its weights do not apply to {name}={setting!r}"
            )
