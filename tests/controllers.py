"""Models as a user would write them: public names only, and no registration."""

from typing import Annotated

import gymnasium as gym
import jax.numpy as jnp
import nengo
import numpy as np

import nengo_rl


class CuedChoice(gym.Env):
    """Shows a cue of -1 or 1. The action 0 or 1 that matches it pays 1, and the other -1. It ends after one step.

    The second variable of the observation is the sign of the last action.
    """

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,), np.float64), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = 2.0 * self.np_random.integers(2) - 1
        return np.array([self.cue, 0.0]), {}

    def step(self, action):
        sign = 2.0 * action - 1
        return np.array([self.cue, sign]), sign * self.cue, True, False, {}


gym.register("CuedChoice-v0", CuedChoice)
CUED_CHOICE = "controllers:CuedChoice-v0"


def add_reward_error(controller, connection):
    """Drive the output of `connection` toward reward * (sign of the last action), after each transition."""
    error = nengo.Node(lambda t, x: x[2] * (x[4] - x[0] * x[3]), size_in=5)
    nengo.Connection(controller.feedback, error[:3], synapse=None)
    nengo.Connection(controller.observation[1], error[3], synapse=None)
    nengo.Connection(controller.preference, error[4], synapse=None)
    nengo.Connection(error, connection.learning_rule, synapse=None)


class StockPES(nengo_rl.Controller):
    """Stock objects only: LIF neurons, PES, and noise for exploration."""

    def __init__(self, spec, seed, *, neuron_count: int = 40, learning_rate: float = 1e-3):
        super().__init__(spec, seed)
        with self:
            self.cells, self.preference = nengo.Ensemble(neuron_count, 1), nengo.Node(size_in=1)
            nengo.Connection(self.observation[0], self.cells, synapse=None)
            self.readout = nengo.Connection(
                self.cells, self.preference, function=lambda x: 0, learning_rule_type=nengo.PES(learning_rate)
            )
            add_reward_error(self, self.readout)
            noise = nengo.Node(nengo.processes.WhiteNoise(nengo.dists.Gaussian(0, 0.2), scale=False))
            choice = nengo.Node(lambda t, x: float(x[0] > 0), size_in=1)
            nengo.Connection(noise, choice, synapse=None)
            nengo.Connection(self.preference, choice, synapse=None)
            nengo.Connection(choice, self.action, synapse=None)


class SpaSelection(nengo_rl.Controller):
    """A basal ganglia and a thalamus select the action, from utilities that PES learns."""

    run_defaults = {"step_duration": 0.1}  # noqa: RUF012

    def __init__(self, spec, seed, *, learning_rate: float = 5e-4):
        import nengo_spa as spa

        super().__init__(spec, seed)
        with self, spa.Network(seed=seed) as self.selection:
            self.cells, self.preference = nengo.Ensemble(40, 1), nengo.Node(size_in=1)
            nengo.Connection(self.observation[0], self.cells, synapse=None)
            self.readout = nengo.Connection(
                self.cells, self.preference, function=lambda x: 0, learning_rule_type=nengo.PES(learning_rate)
            )
            utility, self.motor = spa.Scalar(), spa.State(16, neurons_per_dimension=10)
            nengo.Connection(self.preference, utility.input, transform=0.5)
            self.motor.vocab.populate("LEFT; RIGHT")
            with spa.ActionSelection():
                spa.ifmax(0.5 - utility, spa.sym.LEFT >> self.motor)
                spa.ifmax(0.5 + utility, spa.sym.RIGHT >> self.motor)
            choice = nengo.Node(lambda t, x: float(x[0] > 0), size_in=1)
            difference = self.motor.vocab["RIGHT"].v - self.motor.vocab["LEFT"].v
            nengo.Connection(self.motor.output, choice, transform=difference[None], synapse=0.01)
            nengo.Connection(choice, self.action, synapse=None)
            add_reward_error(self, self.readout)


class EveryStockRule(nengo_rl.Controller):
    """One connection per stock rule. It always takes the action 0."""

    run_defaults = {"step_duration": 0.02}  # noqa: RUF012

    def __init__(self, spec, seed, *, has_rls: bool = True):
        super().__init__(spec, seed)
        with self:
            self.pre, self.post, self.memory = (nengo.Ensemble(10, 1) for _ in range(3))
            nengo.Connection(self.observation[0], self.pre)
            self.decoded = {
                name: nengo.Connection(self.pre, self.post, learning_rule_type=rule_type)
                for name, rule_type in {"pes": nengo.PES(), "rls": nengo.RLS() if has_rls else nengo.PES()}.items()
            }
            for connection in self.decoded.values():
                nengo.Connection(self.observation[0], connection.learning_rule)
            nengo.Connection(self.pre, self.memory, learning_rule_type=nengo.Voja())
            nengo.Connection(
                self.pre.neurons,
                self.post.neurons,
                transform=np.full((10, 10), 1e-4),
                learning_rule_type=[nengo.BCM(), nengo.Oja()],
            )


def compute_cosines(x, projection, phases):
    return {"output": jnp.cos(projection @ x + phases)}


class RandomFeatures(nengo_rl.encoders.Encoder):
    """Neurons that are driven by cos(frequency * A z + phase)."""

    def __init__(
        self,
        dimensions,
        *,
        frequency: Annotated[float, nengo_rl.declare_setting("Radians per unit.", defines_encoding=True, gt=0)] = 1.0,
        **options,
    ):
        super().__init__(dimensions, **options)
        constants = {
            "projection": frequency * self.rng.standard_normal((self.neuron_count, self.input_size)),
            "phases": self.rng.uniform(-np.pi, np.pi, self.neuron_count),
        }
        process = nengo_rl.KernelProcess(compute_cosines, self.input_size, self.neuron_count, constants=constants)
        self.add_population(self.add_stage(process, self.scaled, "drive"), 0.7, 1.0)


class SlowCritic(nengo_rl.TraceActorCritic):
    def __init__(self, preference_count, *, slowdown: float = 2.0, critic_rate=0.4, **parameters):
        super().__init__(preference_count, critic_rate=critic_rate / slowdown, **parameters)
