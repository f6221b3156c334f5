"""A finished recording, and its files."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.extras import require_extra
from nengo_rl.runtime.files import open_atomic
from nengo_rl.runtime.recording.archive import map_archive, write_archive

FORMAT_VERSION = 1
WEIGHT_STEPS = "weight_steps"  # The channel with the row of each sample of the learned arrays.
EPISODE_DTYPE = np.dtype([("number", np.int64), ("return", np.float64), ("length", np.int64), ("is_complete", bool)])


def check_output(path: Path) -> None:
    """Raise an error unless a recording can be written to `path`."""
    if path.suffix not in (".npz", ".nwb"):
        raise ValueError(f"The output must end in .npz or .nwb, got {path}")
    if path.suffix == ".nwb":
        require_extra("pynwb", "nwb")
    if path.exists():
        raise FileExistsError(f"{path} already exists; remove it or choose another output")


@contextmanager
def reserve_output(path: Path) -> Iterator[None]:
    """Create `path` as an empty file, which no other recording then replaces. Remove it if it stays empty."""
    check_output(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    try:
        yield
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()


def create_entries(
    metadata: Mapping[str, Any], episodes: Any, arrays: Mapping[str, Any], offsets: Any
) -> dict[str, Any]:
    """Return the arrays of a recording's .npz file by name."""
    text = np.frombuffer(json.dumps({"format_version": FORMAT_VERSION, **metadata}).encode(), np.uint8)
    return {"metadata": text, "episodes": episodes, "offsets": offsets} | {
        f"data/{name}": arrays[name] for name in arrays
    }


class Recording(Mapping[str, list[NDArray]]):
    """Maps each target, and "observation", "action" and "reward", to one read-only array per episode.

    An episode of n steps has n + 1 rows. Row t has observation t, the reward that came with it, the
    network's response to both, and the action that it chose. The last row's action is not applied.

    Attributes:
        episodes: A structured array with each episode's `number`, `return`, `length` and `is_complete`.
        metadata: The task, `step_duration`, `dt`, the lesions, and under "channels" the kind of each target.
    """

    def __init__(
        self, metadata: Mapping[str, Any], episodes: NDArray, arrays: Mapping[str, NDArray], offsets: NDArray
    ) -> None:
        self.metadata, self.episodes, self._arrays, self._offsets = metadata, episodes, arrays, offsets

    def __getitem__(self, target: str) -> list[NDArray]:
        rows = self.get_rows(target)
        offsets = self._offsets[:, list(self._arrays).index(target)].tolist()
        return [rows[start:stop] for start, stop in pairwise([*offsets, len(rows)])]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"<Recording of {len(self.episodes)} episodes: {', '.join(self)}>"

    @property
    def returns(self) -> NDArray:
        """The return of each episode."""
        return self.episodes["return"]

    @property
    def step_duration(self) -> float:
        """Simulated seconds per environment step."""
        return self.metadata["step_duration"]

    @property
    def durations(self) -> NDArray:
        """The simulated seconds of each episode, with its first observation."""
        return (self.episodes["length"] + 1) * self.step_duration

    def get_rows(self, target: str) -> NDArray:
        """Return the rows of all episodes as one array."""
        if target not in self._arrays:
            raise KeyError(f"{target!r} was not recorded; the recording has {', '.join(self)}")
        return self._arrays[target]

    def compute_rates(self, target: str, neurons: Any = slice(None)) -> list[NDArray]:
        """Return, per episode, the firing rate in Hz in each row, of all `neurons` or of those with these indices.

        Args:
            target: A population, or its spike times.
        """
        episodes, channel = self[target], self.metadata["channels"][target]
        if channel["kind"] == "spike_times":
            indices = np.arange(channel["shape"][0])[neurons]
            unique_indices, columns = np.unique(indices, return_inverse=True)
            counts = [np.zeros((length + 1, len(unique_indices))) for length in self.episodes["length"]]
            for array, spikes in zip(counts, episodes, strict=True):
                spikes = spikes[np.isin(spikes["neuron"], unique_indices)]
                rows = (spikes["time"] / self.step_duration).astype(int)
                np.add.at(array, (rows, np.searchsorted(unique_indices, spikes["neuron"])), 1)
            return [array[:, columns] / self.step_duration for array in counts]
        if channel["kind"] not in ("spike_counts", "rates"):
            raise ValueError(f"Rates need a population or its spike times, but {target!r} is of kind {channel['kind']}")
        return [rows[:, neurons] / (1 if channel["kind"] == "rates" else self.step_duration) for rows in episodes]

    def to_neo(self) -> Any:
        """Return a `neo.Block` with one segment per episode. It needs the extra `nwb`."""
        require_extra("neo", "nwb")
        from nengo_rl.runtime.recording.neo_export import create_block

        return create_block(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a new .npz file, or a new .nwb file with the extra `nwb`."""
        with reserve_output(Path(path)):
            self.write_reserved(Path(path))

    def write_reserved(self, path: Path) -> None:
        with open_atomic(path) as file:
            if path.suffix == ".nwb":
                from nengo_rl.runtime.recording.nwb_export import write_nwb

                write_nwb(self, file.name)
            else:
                write_archive(file, create_entries(self.metadata, self.episodes, self._arrays, self._offsets))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Return the recording in an .npz file. Its arrays stay on disk until they are read."""
        try:
            entries = map_archive(Path(path))
            metadata = json.loads(entries["metadata"].tobytes())
            if (version := metadata.pop("format_version")) != FORMAT_VERSION:
                raise ValueError(f"its format version is {version}, not {FORMAT_VERSION}")
            arrays = {name: entries[f"data/{name}"] for name in metadata["channels"]}
            return cls(metadata, entries["episodes"], arrays, entries["offsets"])
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise ValueError(f"{path} is not a recording in .npz format: {error}") from error
