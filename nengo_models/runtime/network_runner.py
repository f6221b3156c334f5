"""Episode-wise simulation of an AgentNetwork on any of the three simulators."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from nengo.builder import Model
from nengo.cache import NoDecoderCache
from numpy.typing import NDArray

from nengo_rl.backends.kernel import get_step_period
from nengo_rl.backends.reference import ReferenceSimulator
from nengo_rl.backends.simulator import Simulator
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.controller import Controller
from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.lesion import Lesion, apply_lesions
from nengo_rl.runtime.network import AgentNetwork, Mode, check_repeatability, create_network, get_ensemble_seeds
from nengo_rl.runtime.recording.recorder import ProbeReader, Recorder
from nengo_rl.runtime.runner import Runner
from nengo_rl.runtime.spike_totals import create_spike_counter


class Instruments(NamedTuple):
    """What a runner adds to its network. Each distinct value needs its own runner."""

    lesions: tuple[Lesion, ...] = ()
    recorder: Recorder | None = None


NO_INSTRUMENTS = Instruments()


def create_simulator(network: AgentNetwork, config: RunConfig) -> Any:
    if config.backend == "nengo-dl":
        from nengo_rl.backends.dl import DLSimulator

        return DLSimulator(network, network.dt)
    options = {"model": Model(dt=network.dt, decoder_cache=NoDecoderCache()), "progress_bar": False}
    if config.backend == "nengo":
        return ReferenceSimulator(network, optimize=False, **options)
    return Simulator(network, device=config.device, dtype="float32", **options)


class NetworkRunner(Runner):
    """Runs a controller one episode at a time.

    Each episode starts from the learned state alone: voltages, traces and the clock are reset,
    and the noise is reseeded. An episode therefore depends only on that state and its index.
    """

    def __init__(self, environment: AgentEnvironment, config: RunConfig, mode: Mode, instruments: Instruments) -> None:
        self.network = network = create_network(
            environment.env, config, mode, is_episodic=True, preprocessor=environment.preprocessor
        )
        if mode == "train" and any(":" in name for name in config.user_types):
            check_repeatability(network.controller, config)
        apply_lesions(network, instruments.lesions)
        self._counter = create_spike_counter(network) if mode == "train" else None
        recorder, is_compiled = instruments.recorder, config.compile_environment
        self._reader = ProbeReader(recorder, network, instruments.lesions, is_compiled) if recorder else None
        self.simulator = create_simulator(network, config)
        weakref.finalize(self, self.simulator.close)
        super().__init__(network.environment.driver)
        model = self.simulator.model
        self._period = get_step_period(config.step_duration, model.dt)
        # NengoDL runs past the end of an episode, unless each call is one environment step.
        is_stepwise = config.backend == "nengo-dl" and mode == "train" and not network.controller.follows_transitions
        self._steps_per_call = self._period if is_stepwise else None
        used_signals = {signal.base for op in model.operators for signal in op.all_signals}
        used_signals |= set(self._reader.learned_signals.values() if self._reader else ())
        self._state_signals = {name: s for name, s in network.get_state_signals(model).items() if s in used_signals}
        self._compiled_signals = model.sig[network.environment.node.output] if config.compile_environment else {}
        self._kept_signals = frozenset(self._state_signals.values())
        if self._counter:
            self._kept_signals |= {self._counter.total}
        if self._compiled_signals:
            self._kept_signals |= {self._compiled_signals["origin"]}

    def get_state(self) -> dict[str, NDArray]:
        return {name: self.simulator.read_signal(signal) for name, signal in self._state_signals.items()}

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        self.simulator.write_signals({signal: state[name] for name, signal in self._state_signals.items()})
        if self._compiled_signals and self.driver.origin:
            self.simulator.write_signals({self._compiled_signals["origin"]: self.driver.origin})

    def reset_transient_state(self, seed: int) -> None:
        self.simulator.reset_signals(self._kept_signals, seed)
        if self._reader:  # An error can leave the samples of an abandoned episode.
            self._reader.discard_samples(self.simulator)

    def step_driver(self, max_steps: int, should_stop: Callable[[], Any]) -> None:
        if self._reader is None:
            self._simulate_steps(max_steps, should_stop)
            return
        driver, last_step, is_finished = self.driver, self.driver.step_count + max_steps, False
        while not is_finished:
            first_step, is_episode_start = driver.step_count, driver.needs_reset
            self._simulate_steps(min(last_step - first_step, self._reader.get_step_limit()), should_stop)
            self._reader.collect_rows(self.simulator, driver.step_count - first_step, is_episode_start)
            is_finished = driver.is_paused or should_stop()

    def _simulate_steps(self, max_steps: int, should_stop: Callable[[], Any]) -> None:
        driver, simulator = self.driver, self.simulator

        def is_finished() -> Any:
            return driver.is_paused or should_stop()

        simulator.run_until(is_finished, self._steps_per_call or (max_steps + driver.needs_reset) * self._period)
        while self._steps_per_call and not is_finished():
            simulator.run_until(None, self._steps_per_call)
        if remaining_steps := -simulator.n_steps % self._period:
            simulator.run_until(None, remaining_steps)
        if self._compiled_signals:
            has_ended, episode_return, length, _ = simulator.read_signal(self._compiled_signals["episode"]).tolist()
            driver.record_progress(episode_return, int(length), bool(has_ended))

    def compute_action(self) -> list[float]:
        self.simulator.run_until(None, self._period)
        return self.simulator.read_signal(self.network.environment.get_action_signal(self.simulator.model)).tolist()

    def compute_metrics(self) -> Mapping[str, float]:
        return self.network.controller.compute_metrics(self.simulator.model, self.simulator.read_signal)

    def collect_spike_totals(self) -> Mapping[str, float]:
        return self._counter.collect_totals(self.simulator) if self._counter else {}

    def get_ensemble_seeds(self) -> dict[str, int]:
        return get_ensemble_seeds(self.network.controller)

    def compile(self) -> None:
        self.simulator.compile()

    def close(self) -> None:
        self.simulator.close()


def create_runner(
    environment: AgentEnvironment, mode: Mode, *, is_compiled: bool = False, instruments: Instruments = NO_INSTRUMENTS
) -> Runner:
    """Return the runner of the environment's configuration. `is_compiled` replaces `compile_environment`."""
    config = environment.config
    if issubclass(config.model_type, Controller):
        return NetworkRunner(
            environment, config.model_copy(update={"compile_environment": is_compiled}), mode, instruments
        )
    return config.model_type(environment, mode, **config.get_model_settings())
