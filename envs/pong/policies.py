"""Pong policies that do not learn. Each maps the environment and its observation to an action."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from nengo_rl.envs.pong.physics import AGENT_X, CENTER, TABLE_SIZE, select_action


def follow_ball(env: gym.Env, observation: Sequence[float]) -> int:
    """Move toward the ball's current height."""
    _, y, _, _, paddle_y = map(float, observation[:5])
    return select_action(paddle_y, y)


def extrapolate_ball(env: gym.Env, observation: Sequence[float]) -> int:
    """Move to where an approaching ball would arrive with no walls and no bounce noise."""
    x, y, velocity_x, velocity_y, paddle_y = map(float, observation[:5])
    if velocity_x <= 0:
        return select_action(paddle_y, CENTER)
    unfolded_y = y + (AGENT_X - x) * velocity_y / velocity_x
    return select_action(paddle_y, abs((unfolded_y + TABLE_SIZE) % (2 * TABLE_SIZE) - TABLE_SIZE))


def target_true_arrival(env: gym.Env, observation: Sequence[float]) -> int:
    """Move to the true arrival height, which is read from the environment's hidden state."""
    pong: Any = env.unwrapped
    return select_action(pong.game.agent_y, pong.game.arrival_y if pong.game.is_incoming else CENTER)
