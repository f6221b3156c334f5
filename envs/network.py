"""A Gymnasium environment as a Nengo network."""

from collections.abc import Sequence

import gymnasium as gym
import nengo
from nengo.builder import Builder, Model, Signal

from nengo_rl.backends.kernel import get_step_period
from nengo_rl.backends.python_step import SimPythonStep, StepFunction
from nengo_rl.backends.seeds import derive_seed, resolve_seed
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.envs.compiled import EPISODE_SIZE, create_compiled_process
from nengo_rl.envs.driver import FEEDBACK_SIZE, REWARD, EnvironmentDriver
from nengo_rl.envs.factory import EnvironmentSource, create_environment
from nengo_rl.envs.functional import NOT_COMPILABLE
from nengo_rl.envs.spec import ControllerSpec


class GymnasiumProcess(nengo.Process):
    """Advances an environment on the first time step of every `step_duration` seconds.

    Attributes:
        drivers: One per minibatch element; simulators without minibatches use the first.
    """

    def __init__(self, source: EnvironmentSource, seed: int, step_duration: float) -> None:
        self.source, self.step_duration = source, step_duration
        self.drivers = [EnvironmentDriver(create_environment(source), seed)]
        super().__init__(self.drivers[0].actions.size, len(self.drivers[0].output), seed=seed)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def create_step(self, index: int, dt: float) -> StepFunction:
        """Restart the environment of minibatch element `index`, and return its step function."""
        if index == len(self.drivers):
            env = create_environment(self.source)
            if env.unwrapped is self.drivers[0].env.unwrapped:
                raise ValueError(
                    "A minibatch needs one environment per element; pass an id or a factory, not an instance"
                )
            self.drivers.append(EnvironmentDriver(env, derive_seed(self.seed, "element", index)))
        driver, period, phase = self.drivers[index], get_step_period(self.step_duration, dt), -1
        driver.restart()

        def step_window(action: list[float]) -> list[float]:
            nonlocal phase
            phase = (phase + 1) % period
            return driver.output if phase else driver.apply_action(action)

        return driver.apply_action if period == 1 else step_window


@Builder.register(GymnasiumProcess)
def build_gymnasium_process(
    model: Model, process: GymnasiumProcess, sig_in: Signal, sig_out: Signal, mode: str
) -> Signal:
    model.add_op(SimPythonStep(process.create_step, sig_in, sig_out, tag="environment"))
    return sig_out


class GymnasiumNetwork(SteppedNetwork):
    """An environment in a Node. It resets itself after each episode and on `Simulator.reset()`.

    Connect to and from it with `synapse=None`. The action of one time step takes effect on the
    next, and each observation is held for `step_duration` seconds.

    Args:
        env: An id, an instance, or a function that returns an instance.
        step_duration: Simulated seconds per environment step; a multiple of the simulator's dt.
        is_compiled: Run the environment's functional form as a kernel, with no host call. The
            Python environment then supplies only the spaces.
        is_episodic: End `Simulator.run_until` with each episode of a compiled environment.

    Attributes:
        action: Input: the index of each discrete action, or continuous actions in [-1, 1].
        observation: Output: `dimensions` continuous values, then one index per discrete variable.
        feedback: Output: [reward, is_terminal, is_transition]. `is_terminal` is 0 on truncation;
            `is_transition` is 0 on the first observation of an episode.
        reward: Output: the reward alone.
        action_mask: Output, for discrete actions only: `info["action_mask"]`, or zeros without one.
        spec: The `ControllerSpec` of the task.
        episode: Output of a compiled environment: [has_ended, return so far, length so far,
            return of the last completed episode].
    """

    def __init__(
        self,
        env: EnvironmentSource,
        *,
        step_duration: float = 0.05,
        is_compiled: bool = False,
        is_episodic: bool = False,
        seed: int | None = None,
        label: str = "Environment",
    ) -> None:
        if is_compiled and not isinstance(env, str | gym.Env):
            raise ValueError(NOT_COMPILABLE)
        self.process = GymnasiumProcess(env, resolve_seed(seed), step_duration)
        super().__init__(label, self.process.seed)
        self.step_duration, observations = step_duration, self.driver.observations
        self.dimensions, self.symbol_counts = observations.dimensions, observations.symbol_counts
        self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
        self.spec = ControllerSpec(
            self.dimensions, self.symbol_counts, self.observation_space, self.action_space, step_duration
        )
        with self:
            self.action = nengo.Node(size_in=self.driver.actions.size, label="action")
            self.observation = nengo.Node(size_in=observations.size, label="observation")
            self.feedback = nengo.Node(size_in=FEEDBACK_SIZE, label="feedback")
            self.reward = nengo.Node(size_in=1, label="reward")
            process = create_compiled_process(self.driver, step_duration, is_episodic) if is_compiled else self.process
            self.node = node = nengo.Node(process, label="environment")
            # Lowpass(0) is a delay of one time step, which breaks the cycle through the agent.
            self._delay = nengo.Connection(self.action, node, synapse=nengo.Lowpass(0))
            nengo.Connection(node[: observations.size], self.observation, synapse=None)
            nengo.Connection(node[self.driver.feedback_slice], self.feedback, synapse=None)
            if self.driver.actions.counts:
                self.action_mask = nengo.Node(size_in=sum(self.driver.actions.counts), label="action mask")
                if not is_compiled:
                    nengo.Connection(node[self.driver.feedback_slice.stop :], self.action_mask, synapse=None)
            if is_compiled:
                self.episode = nengo.Node(size_in=EPISODE_SIZE, label="episode")
                nengo.Connection(node[-EPISODE_SIZE:], self.episode, synapse=None)
            nengo.Connection(self.feedback[REWARD], self.reward, synapse=None)

    def get_action_signal(self, model: Model) -> Signal:
        """Return the signal with the action that the next time step will apply."""
        return model.sig[self._delay]["weighted"]

    @property
    def driver(self) -> EnvironmentDriver:
        return self.process.drivers[0]

    @property
    def env(self) -> gym.Env:
        return self.driver.env

    @property
    def episode_returns(self) -> Sequence[float]:
        """The return of each episode since the simulator was reset, before any reward wrapper.

        A compiled environment reports them through the Node `episode` instead.
        """
        return self.driver.returns.tolist()
