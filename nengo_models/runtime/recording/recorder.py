"""Collecting the samples of a running simulator."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from nengo.builder import Model
from numpy.typing import NDArray

from nengo_rl.backends.kernel import get_step_period
from nengo_rl.runtime.files import open_atomic
from nengo_rl.runtime.lesion import Lesion
from nengo_rl.runtime.network import AgentNetwork
from nengo_rl.runtime.recording.archive import ArrayBuffer, write_archive
from nengo_rl.runtime.recording.channels import Channel, build_sampler, create_task_channels, resolve_channels
from nengo_rl.runtime.recording.data import (
    EPISODE_DTYPE,
    WEIGHT_STEPS,
    Recording,
    check_output,
    create_entries,
    reserve_output,
)

MEMORY_LIMIT = 2**31  # Bytes
ASSUMED_EPISODE_LENGTH = 1000  # Steps, for an environment without a time limit.
CHUNK_ELEMENTS = 2**19  # Probed values between two collections.


def check_count(name: str, value: Any) -> None:
    if not (isinstance(value, int | np.integer) and value >= 1):
        raise ValueError(f"{name} must be an integer of at least 1, got {value!r}")


class Recorder:
    """Collects the rows of one recording, in memory or on disk.

    Args:
        network: A built network of the agent, with its `model`, in which the targets are looked up.
        output: An .npz or .nwb file, which must not exist. The rows then stream to disk.
        weight_interval: Sample learned arrays once in this many environment steps, not after each episode.
        every_time_step: Sample Nodes and state variables in each time step, not at the end of each environment step.
        memory_limit: Bytes that a recording without `output` can have; by default 2 GiB.

    Attributes:
        recording: The `Recording`, once it has ended.
    """

    recording: Recording

    def __init__(
        self,
        network: AgentNetwork,
        model: Model,
        targets: str | Iterable[str],
        metadata: Mapping[str, Any],
        *,
        output: str | PathLike[str] | None = None,
        weight_interval: int | None = None,
        every_time_step: bool = False,
        memory_limit: float = MEMORY_LIMIT,
    ) -> None:
        targets = [targets] if isinstance(targets, str) else list(targets)
        self.channels = create_task_channels(network) | resolve_channels(targets, network, model)
        if any(channel.kind == "weights" for channel in self.channels.values()):
            self.channels[WEIGHT_STEPS] = Channel("steps", "", (), np.int64)
        if weight_interval is not None:
            check_count("weight_interval", weight_interval)
            if WEIGHT_STEPS not in self.channels:
                raise ValueError(f"weight_interval={weight_interval} has no effect without a target such as 'weights'")
        self.output = None if output is None else Path(output)
        if self.output:
            check_output(self.output)
        self.weight_interval, self.every_time_step = weight_interval, every_time_step
        self._memory_limit = math.inf if self.output else memory_limit
        self._step_duration, self._dt = network.environment.spec.step_duration, model.dt
        self._lesions: list[dict[str, Any]] = []
        self._metadata = {**metadata, "step_duration": self._step_duration, "dt": self._dt, "lesions": self._lesions}
        self.step_count = self._byte_count = 0
        self._episode: tuple[int, float, int, bool] | None = None

    def _get_sample_period(self, channel: Channel) -> float | None:
        if channel.kind in ("weights", "steps", "spike_times"):
            return None
        return self._dt if self.every_time_step and channel.kind in ("node", "state") else self._step_duration

    def check_size(self, episode_count: int, max_length: int | None) -> None:
        """Raise a ValueError if `episode_count` episodes of `max_length` steps would exceed the memory limit."""
        length, byte_count = max_length or ASSUMED_EPISODE_LENGTH, 0.0
        for channel in self.channels.values():
            row_count = (length + 1) * self._step_duration / (self._get_sample_period(channel) or self._step_duration)
            if channel.kind in ("weights", "steps"):
                row_count = length / (self.weight_interval or length)
            byte_count += episode_count * row_count * channel.estimate_row_bytes(self._step_duration)
        self._check_bytes(byte_count, f"{episode_count:,} episodes of {length:,} steps would need")

    def _check_bytes(self, byte_count: float, subject: str) -> None:
        if not byte_count <= self._memory_limit:
            raise ValueError(
                f"{subject} {byte_count:,.0f} bytes, above memory_limit={self._memory_limit:,.0f}; pass "
                "output='FILE.npz' to stream to disk, record fewer episodes or targets, or raise memory_limit"
            )

    @contextmanager
    def open_buffers(self) -> Iterator[None]:
        """Accept rows within the block. At its end, also after an error, create `recording` and write `output`."""
        with ExitStack() as stack:
            if self.output:
                stack.enter_context(reserve_output(self.output))

            def create_buffer(dtype: Any, shape: tuple[int, ...]) -> ArrayBuffer:
                buffer = ArrayBuffer(dtype, shape, self.output and self.output.parent)
                stack.enter_context(buffer.file)
                return buffer

            self._buffers = {
                name: create_buffer(channel.dtype, () if channel.kind == "spike_times" else channel.shape)
                for name, channel in self.channels.items()
            }
            self._episodes = create_buffer(EPISODE_DTYPE, ())
            self._offsets = create_buffer(np.int64, (len(self.channels),))
            try:
                yield
            except BaseException:
                if self._episode:
                    self._finish_recording()
                raise
            self._finish_recording()

    def set_lesions(self, lesions: Iterable[Lesion]) -> None:
        """Note the lesions of the next steps in the metadata. Steps count from the start of the recording."""
        for entry in self._lesions:
            entry.setdefault("stop_step", self.step_count)
        self._lesions += [
            {"target": x.target, "indices": list(x.indices), "start_step": self.step_count} for x in lesions
        ]

    def start_episode(self) -> None:
        self._finish_episode()
        self._offsets.append_rows(np.array([[buffer.row_count for buffer in self._buffers.values()]]))

    def append_rows(self, rows: Mapping[str, NDArray], step_count: int, episode: tuple[int, float, int, bool]) -> None:
        """Append the `rows` of `step_count` environment steps. `episode` has the fields of EPISODE_DTYPE so far."""
        self._byte_count += sum(self._buffers[name].append_rows(array) for name, array in rows.items())
        self.step_count, self._episode = self.step_count + step_count, episode
        self._check_bytes(self._byte_count, "The recording has reached")

    def _finish_episode(self) -> None:
        if self._episode:
            self._episodes.append_rows(np.array([self._episode], EPISODE_DTYPE))
        self._episode = None

    def _finish_recording(self) -> None:
        self._finish_episode()
        self.set_lesions(())
        metadata = self._metadata | {
            "channels": {
                name: {"kind": channel.kind, "shape": list(channel.shape), "period": self._get_sample_period(channel)}
                for name, channel in self.channels.items()
            }
        }
        if self.output and self.output.suffix == ".npz":
            with open_atomic(self.output) as file:
                write_archive(file, create_entries(metadata, self._episodes, self._buffers, self._offsets))
            self.recording = Recording.load(self.output)
            return
        arrays = {name: buffer.get_array() for name, buffer in self._buffers.items()}
        self.recording = Recording(metadata, self._episodes.get_array(), arrays, self._offsets.get_array())
        if self.output:
            self.recording.write_reserved(self.output)


class ProbeReader:
    """Adds a recorder's probes to a network that is not built yet, and passes their samples to the recorder."""

    def __init__(self, recorder: Recorder, network: AgentNetwork, lesions: Iterable[Lesion], is_compiled: bool) -> None:
        self._recorder, self._network, self._driver = recorder, network, network.environment.driver
        recorder.set_lesions(lesions)
        # The driver has each observation in double precision, and before the origin is subtracted.
        self._driver.observation_log = None if is_compiled else []
        network.build_hooks.append(self._build_probes)

    def _build_probes(self, model: Model) -> None:
        recorder, network = self._recorder, self._network
        unprobed_kinds = {"weights", "steps"} | (set() if self._driver.observation_log is None else {"observation"})
        self._samplers = {
            name: build_sampler(channel, network, model, recorder.every_time_step)
            for name, channel in recorder.channels.items()
            if channel.kind not in unprobed_kinds
        }
        signals = network.get_state_signals(model)
        self.learned_signals = {name: signals[c.path] for name, c in recorder.channels.items() if c.kind == "weights"}
        self._period = get_step_period(network.environment.spec.step_duration, model.dt)
        element_count = network.environment.observation.size_out + sum(model.sig[p]["in"].size for p in model.probes)
        self._chunk_steps = max(1, CHUNK_ELEMENTS // (element_count * self._period))

    def get_step_limit(self) -> int:
        """Return the most environment steps that can run before the next call of `collect_rows`."""
        interval = self._recorder.weight_interval
        return min(
            self._chunk_steps, interval - self._recorder.step_count % interval if interval else self._chunk_steps
        )

    def collect_rows(self, simulator: Any, step_count: int, is_episode_start: bool) -> None:
        """Move the samples of the last `step_count` environment steps from `simulator` to the recorder."""
        recorder, driver = self._recorder, self._driver
        row_count, has_ended = step_count + is_episode_start, driver.needs_reset
        first_step = (driver.episode_length + 1 - row_count) * self._period
        # NengoDL can run past the end of an episode.
        rows = {
            name: convert(first_step, *(simulator.data[probe][: row_count * self._period] for probe in probes))
            for name, (probes, convert) in self._samplers.items()
        }
        if driver.observation_log is not None:
            rows["observation"] = np.array(driver.observation_log)
        elif driver.origin:
            rows["observation"] = rows["observation"] + driver.origin
        self.discard_samples(simulator)
        interval = recorder.weight_interval
        is_due = step_count and (recorder.step_count + step_count) % interval == 0 if interval else has_ended
        if self.learned_signals and is_due:
            rows |= {name: simulator.read_signal(signal)[None] for name, signal in self.learned_signals.items()}
            rows[WEIGHT_STEPS] = np.array([driver.episode_length])
        if is_episode_start:
            recorder.start_episode()
        episode = driver.episode_index + (not has_ended), driver.episode_return, driver.episode_length, has_ended
        recorder.append_rows(rows, step_count, episode)

    def discard_samples(self, simulator: Any) -> None:
        simulator.clear_probes()
        if self._driver.observation_log:
            self._driver.observation_log.clear()
