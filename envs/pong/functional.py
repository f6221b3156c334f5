"""Pong as pure JAX functions, from the same physics as the Gymnasium environment."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nengo_rl.envs.pong import physics
from nengo_rl.envs.pong.physics import Game, Numerics, Physics

JAX_NUMERICS = Numerics(jnp.sin, jnp.cos, jnp.clip, jnp.where, jax.lax.cond, jax.lax.while_loop)

type State = tuple[Array, Game]  # The seed of the game's noise, and the game.


def compute_noise(seed: Array, frame: Any) -> Array:
    """Return the random numbers of one frame. Normal ones are sqrt(2) erfinv of uniform ones."""
    key = jax.random.wrap_key_data(jnp.stack([seed, frame]).astype(jnp.uint32), impl="philox4x32")
    values = jax.random.uniform(key, (physics.NORMAL_COUNT + physics.UNIFORM_COUNT,), minval=2**-24 - 1)
    return jnp.concatenate(
        [np.sqrt(2) * jax.lax.erf_inv(values[: physics.NORMAL_COUNT]), values[physics.NORMAL_COUNT :]]
    )


@dataclass(frozen=True)
class FunctionalPong:
    """`parameters` is [bounce noise in degrees, opponent noise in pixels]."""

    def _create_physics(self, seed: Array, parameters: Array) -> Physics:
        return Physics(JAX_NUMERICS, partial(compute_noise, seed), *parameters)

    def reset(self, key: Array, parameters: Array) -> State:
        seed = (jax.random.bits(key, dtype=jnp.uint32) >> 1).astype(jnp.int32)
        return seed, self._create_physics(seed, parameters).start_game()

    def step(self, state: State, action: Array, key: Array, parameters: Array) -> tuple[State, Array, Array]:
        seed, game = state
        game, reward = self._create_physics(seed, parameters).advance_game(game, action)
        return (seed, game), reward, physics.is_game_over(game)

    def observe(self, state: State, key: Array) -> Array:
        return jnp.stack(physics.get_observation(state[1]))
