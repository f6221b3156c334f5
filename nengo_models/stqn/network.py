"""The complete STQN, wired to a Pong environment."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import nengo
from gymnasium import spaces
from jax import Array
from nengo.builder import Model, Signal

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.seeds import derive_seed, resolve_seed
from nengo_rl.envs.driver import REWARD
from nengo_rl.envs.network import GymnasiumNetwork
from nengo_rl.envs.pong.env import create_observation_space
from nengo_rl.envs.pong.physics import AGENT_X, TABLE_SIZE, select_action
from nengo_rl.hippocampus.place_cells import PlaceCells
from nengo_rl.hippocampus.populations import connect_unfiltered
from nengo_rl.hippocampus.q_switch import QSwitchEnsemble
from nengo_rl.hippocampus.theta import ThetaPrecession
from nengo_rl.learning_rules import ReplayRule
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.controller import Controller
from nengo_rl.settings import select_settings
from nengo_rl.stqn.measures import create_measures

MOTION_SIZE = 4  # The observation starts with the ball's position and velocity.


def detect_trials(x: Array) -> Arrays:
    """Output [is_trial_start, is_arrival, ball y, learning scale].

    x is [ball x, ball y, reward, is_terminal, is_transition, learning scale]. A point, or the
    start of a game, means that the ball was served.
    """
    ball_x, ball_y, reward, _, is_transition, scale = x
    is_served = (reward != 0) | (is_transition == 0)
    return {"output": jnp.stack([is_served, (ball_x >= AGENT_X) * is_transition, ball_y, scale * is_transition])}


def steer_paddle(x: Array) -> Arrays:
    """Output the action for x = [paddle y, target y]."""
    return {"output": select_action(x[0], x[1])}


class STQN(nengo.Network):
    """Place cells, theta precession and a PFC ensemble that play Pong in closed loop.

    Args:
        environment: A `GymnasiumNetwork` or a `Controller` of a Pong task. Its `step_duration` is the theta cycle.
        config: An `STQNConfig`, or a mapping of its settings; by default those of the default preset.
        learning_scale: Output of the Node `learning_scale`.

    Attributes:
        place_cells: The `PlaceCells`.
        theta: The `ThetaPrecession`.
        pfc: The `QSwitchEnsemble`.
        learning_scale: Node that multiplies both learning rates; 0 stops learning.
        action: Output: the action, which is already connected to the environment.
        measures: Output: totals of hits, misses, rallies, errors and accuracy.
    """

    parts = (PlaceCells, ThetaPrecession, QSwitchEnsemble, ReplayRule)

    def __init__(
        self,
        environment: GymnasiumNetwork | Controller,
        config: RunConfig | Mapping[str, Any] | None = None,
        *,
        learning_scale: float = 1.0,
        seed: int | None = None,
        label: str = "STQN",
    ) -> None:
        if (environment.spec.observation_space, environment.spec.action_space) != (
            create_observation_space(),
            spaces.Discrete(3),
        ):
            raise ValueError(
                "STQN plays only the nengo_rl/Pong tasks: it needs their observation (ball position, ball velocity "
                "and paddle position on a 320 x 320 table) and their three actions, which this environment lacks"
            )
        settings = config.get_model_settings() if isinstance(config, RunConfig) else dict(config or {})
        seed = resolve_seed(seed)
        super().__init__(label, seed)
        duration = environment.spec.step_duration
        shared: dict[str, Any] = {"extent": TABLE_SIZE, "learning_scale": None, "step_duration": duration}
        with self:
            self.place_cells = PlaceCells(
                seed=derive_seed(seed, "place"), **shared | select_settings(PlaceCells, settings)
            )
            self.theta = ThetaPrecession(
                self.place_cells.centers,
                step_duration=duration,
                seed=derive_seed(seed, "theta"),
                **select_settings(ThetaPrecession, settings),
            )
            self.pfc = QSwitchEnsemble(
                self.theta.neurons,
                seed=derive_seed(seed, "pfc"),
                **shared | select_settings(QSwitchEnsemble, settings) | select_settings(ReplayRule, settings),
            )
            self.learning_scale = nengo.Node(learning_scale, label="learning scale")
            self.action = nengo.Node(KernelProcess(steer_paddle, 2, 1), label="action")
            self.measures = nengo.Node(
                create_measures(self.pfc.centers, self.pfc.action_points, duration), label="measures"
            )
            trials = nengo.Node(KernelProcess(detect_trials, 6, 4), label="trials")
            observation = environment.observation
            connect_unfiltered(
                (observation[:2], trials[:2]),
                (environment.feedback, trials[2:5]),
                (self.learning_scale, trials[5]),
                (observation[:MOTION_SIZE], self.place_cells.input),
                (trials[3], self.place_cells.learning_scale),
                (observation[:MOTION_SIZE], self.theta.stimulus),
                (self.place_cells.output, self.theta.input),
                (trials[:3], self.pfc.trial),
                (trials[3], self.pfc.learning_scale),
                (observation[MOTION_SIZE], self.action[0]),
                (self.pfc.target, self.action[1]),
                (self.action, environment.action),
                (trials[:3], self.measures[:3]),
                (environment.feedback[REWARD], self.measures[3]),
                (self.pfc.target, self.measures[4]),
                (observation[2], self.measures[5]),
                (self.pfc.spiked, self.measures[6:]),
            )

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        """Return the signals that a checkpoint stores, by name."""
        return {
            "successors": model.sig[self.place_cells.connection]["weights"],
            "weights": model.sig[self.pfc.connection]["weights"],
            "frame_count": model.sig[self.pfc.connection.learning_rule]["frame_count"],
        }
