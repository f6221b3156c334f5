"""Writing a recording as a Neurodata Without Borders file."""

import json
import uuid
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import h5py
import numpy as np
import pynwb
from hdmf.common import VectorData, VectorIndex
from numpy.typing import NDArray

from nengo_rl.runtime.recording.data import WEIGHT_STEPS, Recording
from nengo_rl.runtime.recording.spikes import split_by_neuron

UNITS = {"spike_counts": "spikes", "rates": "Hz"}
EPISODE_COLUMNS = {
    "number": "The number of the episode in training or evaluation, from 1.",
    "return": "The sum of the task's rewards.",
    "length": "The number of environment steps.",
    "is_complete": "False if the recording ended before the episode.",
}


def concatenate_times(times: list[NDArray], start_times: NDArray) -> NDArray:
    """Return each episode's `times` on the clock of the file."""
    return np.concatenate([np.zeros(0), *(values + start for values, start in zip(times, start_times, strict=True))])


def create_units(recording: Recording, start_times: NDArray) -> Any:
    """Return the table with one row per neuron whose spike times were recorded, or None."""
    trains, targets = [], []
    neurons: list[int] = []
    for name, channel in recording.metadata["channels"].items():
        if channel["kind"] == "spike_times":
            (neuron_count,) = channel["shape"]
            times = concatenate_times([spikes["time"] for spikes in recording[name]], start_times)
            trains += split_by_neuron(times, recording.get_rows(name)["neuron"], neuron_count)
            targets += [name] * neuron_count
            neurons += range(neuron_count)
    if not trains:
        return None
    spike_times = VectorData(name="spike_times", description="Seconds.", data=np.concatenate(trains))
    columns = [
        spike_times,
        VectorIndex(name="spike_times_index", data=np.cumsum([len(train) for train in trains]), target=spike_times),
        VectorData(name="target", description="The recorded population.", data=targets),
        VectorData(name="neuron", description="The index in the population.", data=neurons),
    ]
    return pynwb.misc.Units(
        name="units", description="Simulated neurons.", columns=columns, id=list(range(len(trains)))
    )


def write_nwb(recording: Recording, path: str) -> None:
    """Write the episodes as consecutive trials, spike times as units, and all else as acquired time series."""
    metadata, stop_times = recording.metadata, recording.durations.cumsum()
    start_times = np.append(0.0, stop_times)[:-1]
    file = pynwb.NWBFile(
        session_description=f"A simulation of {metadata['model']} on {metadata['env_id'] or 'an environment'}",
        identifier=str(uuid.uuid4()),
        session_start_time=datetime.now(UTC),
        notes=json.dumps(metadata),
        was_generated_by=[["nengo-rl", version("nengo-rl")]],
        units=create_units(recording, start_times),
    )
    if len(recording.episodes):
        columns = {"start_time": ("Seconds.", start_times), "stop_time": ("Seconds.", stop_times)}
        columns |= {name: (text, np.array(recording.episodes[name])) for name, text in EPISODE_COLUMNS.items()}
        file.trials = pynwb.epoch.TimeIntervals(
            name="trials",
            description="Episodes.",
            columns=[VectorData(name=name, description=text, data=data) for name, (text, data) in columns.items()],
        )
    for name, channel in metadata["channels"].items():
        if channel["kind"] == "weights":
            times = [(steps + 1) * recording.step_duration for steps in recording[WEIGHT_STEPS]]
            clock: dict[str, Any] = {"timestamps": concatenate_times(times, start_times)}
        elif channel["period"]:
            clock = {"starting_time": 0.0, "rate": 1 / channel["period"]}
        else:
            continue
        file.add_acquisition(
            pynwb.TimeSeries(
                name=name.replace("/", "_").replace(":", "_"),  # NWB allows neither in a name.
                description=", ".join(metadata["observation_labels"]) if name == "observation" else channel["kind"],
                data=recording.get_rows(name),
                unit=UNITS.get(channel["kind"], "n.a."),
                **clock,
            )
        )
    with h5py.File(path, "w") as hdf_file, pynwb.NWBHDF5IO(file=hdf_file, mode="w") as writer:
        writer.write(file)
