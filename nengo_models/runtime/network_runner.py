"""Episode-wise simulation of an AgentNetwork on any of the three simulators."""

import weakref
from collections.abc import Callable, Collection, Mapping
from typing import Any

import gymnasium as gym
from nengo.builder import Model, Signal
from nengo.cache import NoDecoderCache
from numpy.typing import NDArray

from nengo_rl.backends.kernel import get_step_period
from nengo_rl.backends.reference import ReferenceSimulator
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.backends.simulator import Simulator
from nengo_rl.config import RunConfig
from nengo_rl.models import AgentNetwork, create_network
from nengo_rl.runtime.runner import Mode, Runner


def remove_plasticity(model: Model, learned_signals: Collection[Signal]) -> None:
    """Remove the operators that only update state, some of it learned.

    The weights then are constants, which the compiled simulator does not copy on each call.
    """
    model.operators[:] = [
        op for op in model.operators if op.sets or op.incs or not any(s in learned_signals for s in op.updates)
    ]


def create_simulator(network: AgentNetwork, config: RunConfig, mode: Mode) -> Any:
    dt = config.time_step
    if config.backend == "nengo-dl":
        from nengo_rl.backends.dl import DLSimulator

        return DLSimulator(network, dt)
    model = Model(dt=dt, decoder_cache=NoDecoderCache())  # These networks solve no decoders.
    model.build(network)
    if mode != "train":
        remove_plasticity(model, frozenset(network.get_state_signals(model).values()))
    if config.backend == "nengo":
        return ReferenceSimulator(None, model=model, seed=network.seed, progress_bar=False, optimize=False)
    return Simulator(None, seed=network.seed, model=model, progress_bar=False, device=config.device, dtype="float32")


class NetworkRunner(Runner):
    """Runs a network one episode at a time.

    Each episode starts from the learned state alone: voltages, traces and the clock are reset,
    and the noise is reseeded. An episode therefore depends only on that state and its index.
    """

    def __init__(self, env: gym.Env, config: RunConfig, mode: Mode) -> None:
        self.network = network = create_network(env, config, mode, is_episodic=True)
        self.simulator = create_simulator(network, config, mode)
        weakref.finalize(self, self.simulator.close)
        self.driver = network.environment.driver
        self.driver.is_episodic = True
        model = self.simulator.model
        self._period = get_step_period(config.step_duration, model.dt)
        used_signals = {signal.base for op in model.operators for signal in op.all_signals}
        self._state_signals = {name: s for name, s in network.get_state_signals(model).items() if s in used_signals}
        self._episode_signal = model.sig[network.environment.node.output].get("episode")
        self._kept_signals = frozenset(self._state_signals.values())

    def get_state(self) -> dict[str, NDArray]:
        return {name: self.simulator.read_signal(signal) for name, signal in self._state_signals.items()}

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        self.simulator.write_signals({signal: state[name] for name, signal in self._state_signals.items()})

    def reset_transient_state(self, seed: int) -> None:
        self.simulator.reset_signals(self._kept_signals, seed)

    def run_episode(self, max_steps: int, should_stop: Callable[[], Any]) -> None:
        driver = self.driver
        if driver.needs_reset:
            self.reset_transient_state(derive_seed(driver.seed, driver.episode_index, "noise"))
        driver.is_paused, driver.step_limit = False, driver.step_count + max_steps
        time_steps = (max_steps + driver.needs_reset) * self._period
        self.simulator.run_until(lambda: driver.is_paused or should_stop(), time_steps)
        if remaining_steps := -self.simulator.n_steps % self._period:
            self.simulator.run_until(None, remaining_steps)
        if self._episode_signal is not None:
            has_ended, episode_return, length, _ = self.simulator.read_signal(self._episode_signal).tolist()
            driver.record_progress(episode_return, int(length), bool(has_ended))

    def compute_action(self, observation: Any, seed: int) -> Any:
        self.reset_transient_state(seed)
        self.driver.is_paused = True
        self.driver.set_output(observation)
        self.simulator.run_until(None, self._period)
        action = self.simulator.read_signal(self.network.environment.get_action_signal(self.simulator.model))
        return self.driver.actions.read(action.tolist())

    def compute_metrics(self) -> Mapping[str, float]:
        return self.network.compute_metrics(self.simulator.model, self.simulator.read_signal)

    def compile(self) -> None:
        self.simulator.compile()

    def close(self) -> None:
        self.simulator.close()
