"""Conversion of a recording to Neo's objects."""

import math

import neo
import numpy as np
import quantities as pq
from numpy.typing import NDArray

from nengo_rl.runtime.recording.data import WEIGHT_STEPS, Recording
from nengo_rl.runtime.recording.spikes import split_by_neuron


def flatten_rows(rows: NDArray) -> NDArray:
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))


def create_block(recording: Recording) -> neo.Block:
    """Return one segment per episode, whose time starts at 0.

    Spike times become one `SpikeTrain` per neuron, learned arrays an `IrregularlySampledSignal`,
    and all else an `AnalogSignal` that is named after its target.
    """
    metadata, step_duration = recording.metadata, recording.step_duration
    block = neo.Block(name=metadata["env_id"], **{key: metadata[key] for key in ("model", "seed", "is_learning")})
    for episode in recording.episodes:
        annotations = dict(zip(episode.dtype.names, episode.item(), strict=True))
        block.segments.append(neo.Segment(name=f"Episode {episode['number']}", **annotations))
    weight_steps = recording.get(WEIGHT_STEPS, [])
    for name, channel in metadata["channels"].items():
        for index, (segment, rows) in enumerate(zip(block.segments, recording[name], strict=True)):
            if channel["kind"] == "spike_times":
                trains = split_by_neuron(rows["time"], rows["neuron"], channel["shape"][0])
                segment.spiketrains.extend(
                    [
                        neo.SpikeTrain(
                            times, recording.durations[index], pq.s, name=f"{name}[{i}]", target=name, neuron=i
                        )
                        for i, times in enumerate(trains)
                    ]
                )
            elif channel["kind"] == "weights":
                times = (weight_steps[index] + 1) * step_duration * pq.s
                segment.irregularlysampledsignals.append(
                    neo.IrregularlySampledSignal(
                        times, flatten_rows(rows), pq.dimensionless, name=name, row_shape=channel["shape"]
                    )
                )
            elif channel["period"]:
                segment.analogsignals.append(
                    neo.AnalogSignal(
                        flatten_rows(rows),
                        pq.Hz if channel["kind"] == "rates" else pq.dimensionless,
                        sampling_period=channel["period"] * pq.s,
                        name=name,
                        description=channel["kind"],
                        array_annotations={"label": np.array(metadata["observation_labels"])}
                        if name == "observation"
                        else None,
                    )
                )
    return block
