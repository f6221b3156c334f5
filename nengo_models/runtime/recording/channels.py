"""The quantities that can be recorded, and the probes that sample them."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import nengo
import numpy as np
from nengo.builder import Model, Signal
from nengo.builder.probe import SimProbe
from numpy.typing import NDArray

from nengo_rl.backends.kernel import get_step_period
from nengo_rl.backends.spike_schedules import build_spike_schedule
from nengo_rl.runtime.network import AgentNetwork
from nengo_rl.runtime.recording.spikes import SPIKE_DTYPE, build_spike_counts, compute_spike_times
from nengo_rl.runtime.targets import create_target_error, find_objects, find_populations, is_population, resolve_path

type Kind = Literal[
    "observation", "action", "reward", "spike_counts", "rates", "spike_times", "state", "node", "weights", "steps"
]

ASSUMED_RATE = 50.0  # Hz, averaged over a population; for the size of its spike times.
MAX_INT16_DURATION = 10.0  # Seconds per environment step, up to which a spike count fits 16 bits.


class Channel(NamedTuple):
    """One recorded quantity.

    Attributes:
        path: The attribute path of its Node or population, or its key in `Agent.state`.
        shape: The shape of one row; for spike times, the number of neurons.
        attribute: The name of a state variable of the neurons.
    """

    kind: Kind
    path: str
    shape: tuple[int, ...]
    dtype: Any = np.float32
    attribute: str = ""

    def estimate_row_bytes(self, step_duration: float) -> float:
        element_count = np.prod(self.shape) * (ASSUMED_RATE * step_duration if self.kind == "spike_times" else 1)
        return float(element_count * np.dtype(self.dtype).itemsize)


def create_task_channels(network: AgentNetwork) -> dict[str, Channel]:
    """Return the channels that every recording has."""
    environment, space = network.environment, network.environment.action_space
    return {
        "observation": Channel("observation", "", (environment.observation.size_out,), np.float64),
        "action": Channel("action", "", space.shape or (), space.dtype),
        "reward": Channel("reward", "", ()),
    }


def create_population_channels(
    path: str, ensemble: nengo.Ensemble, network: AgentNetwork, model: Model
) -> dict[str, Channel]:
    """Return a population's channels by the suffix of their targets."""
    shape, signals = (ensemble.n_neurons,), model.sig[ensemble.neurons]
    channels = {"": Channel("rates", path, shape)}
    if ensemble.neuron_type.spiking:
        dtype = np.int16 if network.environment.spec.step_duration <= MAX_INT16_DURATION else np.int32
        channels[""] = Channel("spike_counts", path, shape, dtype)
        channels[".spike_times"] = Channel("spike_times", path, shape, SPIKE_DTYPE)
    names = [name for name in ensemble.neuron_type.state if name in signals]
    return channels | {f".{name}": Channel("state", path, shape, attribute=name) for name in names}


def find_channels(network: AgentNetwork, model: Model) -> dict[str, Channel]:
    """Return every channel of the built `network`, by its shortest target."""
    channels = {key: Channel("weights", key, s.shape) for key, s in network.get_state_signals(model).items()}
    for path, member in find_objects(network.controller).items():
        if isinstance(member, nengo.Node) and member.size_out:
            channels[path] = Channel("node", path, (member.size_out,))
    for path, ensemble in find_populations(network.controller).items():
        suffixes = create_population_channels(path, ensemble, network, model)
        channels |= {path + suffix: channel for suffix, channel in suffixes.items()}
    return channels | create_task_channels(network)


def resolve_channels(targets: list[str], network: AgentNetwork, model: Model) -> dict[str, Channel]:
    """Return the channel of each of `targets`, or raise a ValueError that lists the valid ones."""
    known, state_signals = find_channels(network, model), network.get_state_signals(model)

    def resolve_channel(target: str) -> Channel:
        if target in known:
            return known[target]
        parent, dot, name = target.rpartition(".")
        for path, suffix in ((target, ""), (parent, dot + name)):
            member = resolve_path(network.controller, path)
            if is_population(member):
                if channel := create_population_channels(path, member, network, model).get(suffix):
                    return channel
            elif isinstance(member, nengo.Node) and member.size_out and not suffix:
                return Channel("node", path, (member.size_out,))
            elif isinstance(member, nengo.Connection) and suffix in ("", ".weights"):
                for key, signal in state_signals.items():
                    if signal is model.sig[member]["weights"]:
                        return Channel("weights", key, signal.shape)
        raise create_target_error(target, [name for name in known if "nodes[" not in name])

    return {target: resolve_channel(str(target)) for target in targets}


def add_probe(model: Model, network: AgentNetwork, signal: Signal) -> nengo.Probe:
    """Return a new probe of `signal`. It is not added to a network, so the seeds of the others stay as they are."""
    probe = nengo.Probe(network.environment.reward, add_to_container=False)
    model.sig[probe]["in"], model.params[probe] = signal, []
    model.seeds[probe] = -1  # NengoDL compares it with the seeds of connections, which are not negative.
    model.add_op(SimProbe(signal))
    model.probes.append(probe)
    return probe


class Sampler(NamedTuple):
    """`convert(first_step, *samples)` gives a channel's rows from whole environment steps of its `probes`."""

    probes: list[nengo.Probe]
    convert: Callable[..., NDArray]


def build_sampler(channel: Channel, network: AgentNetwork, model: Model, every_time_step: bool) -> Sampler:
    environment, member = network.environment, resolve_path(network.controller, channel.path)
    period = get_step_period(environment.spec.step_duration, model.dt)

    def create_sampler(convert: Callable[..., NDArray], *signals: Signal) -> Sampler:
        return Sampler([add_probe(model, network, signal) for signal in signals], convert)

    def select_last(_: int, samples: NDArray) -> NDArray:
        return samples[period - 1 :: period]

    def sum_windows(_: int, samples: NDArray) -> NDArray:
        return samples if period == 1 else samples.reshape(-1, period, *channel.shape).sum(axis=1)

    def convert_actions(first_step: int, samples: NDArray) -> NDArray:
        return np.array(list(map(environment.driver.actions.read_action, select_last(first_step, samples).tolist())))

    def convert_spikes(first_step: int, *samples: NDArray) -> NDArray:
        return compute_spike_times(member.neuron_type, model.dt, first_step, *samples)

    match channel.kind:
        case "observation":
            return create_sampler(select_last, model.sig[environment.observation]["out"])
        case "action":
            return create_sampler(convert_actions, model.sig[environment.action]["out"])
        case "reward":
            return create_sampler(lambda *x: select_last(*x)[:, 0], model.sig[environment.reward]["out"])
        case "spike_counts":
            return create_sampler(sum_windows, build_spike_counts(model, member))
        case "spike_times":
            return create_sampler(
                convert_spikes, build_spike_counts(model, member), *build_spike_schedule(model, member)
            )
        case "rates":
            return create_sampler(lambda *x: sum_windows(*x) / period, model.sig[member.neurons]["out"])
    signal = model.sig[member.neurons][channel.attribute] if channel.kind == "state" else model.sig[member]["out"]
    return create_sampler((lambda _, samples: samples) if every_time_step else select_last, signal)
