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

from nengo_rl.runtime.files import open_atomic

FORMAT_VERSION = 3
FILE_NAME = "checkpoint.npz"


class Snapshot(NamedTuple):
    """The learned state of a model, and that of its environment, after `step_count` environment steps."""

    state: Mapping[str, NDArray]
    step_count: int
    environment: Mapping[str, NDArray]

    @property
    def origin(self) -> list[float] | None:
        """The values that are subtracted from each observation; None until the first one sets them."""
        return self.environment["origin"].tolist() if "origin" in self.environment else None


@dataclass(frozen=True)
class Checkpoint:
    """`latest` serves evaluation; training resumes from `boundary`, the last episode's end."""

    config: dict[str, Any]
    spaces: str
    latest: Snapshot
    boundary: Snapshot
    history: Mapping[str, NDArray]
    timing: dict[str, float]
    ensemble_seeds: Mapping[str, int] = field(default_factory=dict)
    regressor: Mapping[str, NDArray] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION


def write_checkpoint(path: str | PathLike[str], checkpoint: Checkpoint) -> None:
    metadata = {
        "format_version": FORMAT_VERSION,
        "config": checkpoint.config,
        "spaces": checkpoint.spaces,
        "step_count": checkpoint.latest.step_count,
        "boundary_step_count": checkpoint.boundary.step_count,
        "ensemble_seeds": checkpoint.ensemble_seeds,
        "has_boundary": checkpoint.boundary is not checkpoint.latest,
        "timing": checkpoint.timing,
    }
    latest, boundary = checkpoint.latest, checkpoint.boundary
    groups = {"history": checkpoint.history, "regressor": checkpoint.regressor}
    groups |= {"state": latest.state, "environment": latest.environment}
    if boundary is not latest:
        groups |= {"boundary": boundary.state, "boundary_environment": boundary.environment}
    arrays: dict[str, Any] = {
        f"{group}/{name}": value for group, values in groups.items() for name, value in values.items()
    }
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, metadata=json.dumps(metadata), **arrays)


def migrate_version_2(metadata: dict[str, Any], arrays: dict[str, NDArray]) -> None:
    origin = metadata.pop("observation_origin")
    if origin is not None or metadata["step_count"]:  # A model that was trained without one subtracts nothing.
        arrays["environment/origin"] = arrays["boundary_environment/origin"] = np.array(origin or [], float)
    metadata |= {"ensemble_seeds": {}, "has_boundary": metadata["boundary_step_count"] != metadata["step_count"]}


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
    if version == 2:
        migrate_version_2(metadata, arrays)
    elif version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this release of nengo-rl reads versions 2 to {FORMAT_VERSION}"
        )

    def get_group(group: str) -> dict[str, NDArray]:
        return {name.partition("/")[2]: value for name, value in arrays.items() if name.startswith(f"{group}/")}

    boundary = latest = Snapshot(get_group("state"), metadata["step_count"], get_group("environment"))
    if metadata["has_boundary"]:
        boundary = Snapshot(get_group("boundary"), metadata["boundary_step_count"], get_group("boundary_environment"))
    return Checkpoint(
        metadata["config"],
        metadata["spaces"],
        latest,
        boundary,
        get_group("history"),
        metadata["timing"],
        metadata["ensemble_seeds"],
        get_group("regressor"),
        version,
    )
