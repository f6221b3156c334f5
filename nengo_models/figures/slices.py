"""Evaluation of encoders and agents on a two-dimensional slice of the observation space."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nengo_rl.actor_critic.controller import ActorCriticController
from nengo_rl.encoders import Encoder
from nengo_rl.runtime.agent import Agent
from nengo_rl.runtime.network import AgentNetwork


class Slice(NamedTuple):
    """Scaled observations on a grid, (y, x, variables), and the coordinates of the two axes."""

    points: NDArray
    x: NDArray
    y: NDArray

    @property
    def rows(self) -> NDArray:
        return self.points.reshape(-1, self.points.shape[-1])

    def reshape_values(self, values: NDArray) -> NDArray:
        return values.reshape(*self.points.shape[:2], *values.shape[1:])


def create_slice(encoder: Encoder, variables: tuple[int, int], extent: float, resolution: int) -> Slice:
    """Vary two input variables: a continuous one within +-`extent` scale units, a symbol over its values.

    The others are 0. With a single variable, the slice has one row.
    """
    if encoder.input_size > 1 and not (
        variables[0] != variables[1] and all(0 <= i < encoder.input_size for i in variables)
    ):
        raise ValueError(f"variables must be two different indices below {encoder.input_size}, got {variables}")

    def create_axis(index: int) -> NDArray:
        if index >= encoder.input_size:
            return np.zeros(1)
        if index < encoder.dimensions:
            return np.linspace(-extent, extent, resolution)
        return np.arange(min(encoder.symbol_counts[index - encoder.dimensions], resolution))

    x, y = map(create_axis, variables)
    points = np.zeros((len(y), len(x), encoder.input_size + 1))
    points[..., variables[0]], points[..., variables[1]] = x, y[:, None]
    return Slice(points[..., :-1], x, y)


def get_actor_critic_network(agent: Agent) -> AgentNetwork:
    if not isinstance(getattr(agent.network, "controller", None), ActorCriticController):
        raise TypeError(f"Value and policy maps need the actor-critic model, got {agent.config.model!r}")
    return agent.network


def compute_readout(agent: Agent, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Return the value and the policy for scaled observations, from steady firing rates.

    The policy is that of the first action variable: its probabilities, or its Gaussian's mean.
    """
    network = get_actor_critic_network(agent)
    values, policy = network.actor_critic.compute_outputs(network.encoder.compute_rates(rows, agent.state), agent.state)
    counts = network.environment.driver.actions.counts
    return values, policy[:, : counts[0]] if counts else policy[:, :1].clip(-1, 1)


def convert_to_observation_units(agent: Agent, index: int, scaled: NDArray) -> NDArray:
    environment = agent.network.environment
    origin = environment.driver.origin
    if index >= agent.network.encoder.dimensions or origin is None:
        return scaled
    return (
        (origin[index] if index < len(origin) else 0)
        + agent.state["observation_mean"][index]
        + agent.state["observation_scale"][index] * scaled
    )
