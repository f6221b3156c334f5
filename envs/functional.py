"""Environments as pure JAX functions, which can be compiled into the simulator's loop."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from jax import Array
from numpy.typing import NDArray

from nengo_rl.backends.extras import require_extra
from nengo_rl.envs.pong.env import PongEnv
from nengo_rl.envs.pong.functional import FunctionalPong
from nengo_rl.envs.registration import find_registration

NOT_COMPILABLE = (
    "Only a registered environment without additional wrappers or modifications can be compiled, and no factory; "
    "pass an id and env_kwargs, or do not compile the environment"
)


class FunctionalEnvironment(Hashable, Protocol):
    """Equal objects share a compilation; `parameters` can differ between them."""

    def reset(self, key: Array, parameters: Array) -> Any:
        """Return an initial state, which is any pytree of arrays."""

    def step(self, state: Any, action: Array, key: Array, parameters: Array) -> tuple[Any, Array, Array]:
        """Return the next state, the reward and whether the episode has terminated."""

    def observe(self, state: Any, key: Array) -> Array: ...


@dataclass(frozen=True)
class GymnasiumFunctional:
    """A `gymnasium.experimental.functional.FuncEnv`, identified by its environment's specification."""

    specification: str
    functions: Any = field(compare=False)
    extra_arguments: tuple[Any, ...] = field(default=(), compare=False)

    def reset(self, key: Array, parameters: Array) -> Any:
        return self.functions.initial(key)

    def step(self, state: Any, action: Array, key: Array, parameters: Array) -> tuple[Any, Array, Array]:
        next_state = self.functions.transition(state, action, key, *self.extra_arguments)
        return (
            next_state,
            self.functions.reward(state, action, next_state, key),
            self.functions.terminal(next_state, key),
        )

    def observe(self, state: Any, key: Array) -> Array:
        return self.functions.observation(state, key)


def create_functional(env: gym.Env) -> tuple[FunctionalEnvironment, NDArray]:
    """Return the functional form of a registered environment and its parameters."""
    spec, base = env.spec, env.unwrapped
    if spec is None or spec.additional_wrappers or find_registration(env) is None:
        raise ValueError(NOT_COMPILABLE)
    if type(base) is PongEnv:
        return FunctionalPong(), np.array([base.bounce_noise, base.opponent_noise], float)
    kwargs = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    if hasattr(base, "func_env"):
        return GymnasiumFunctional(f"{spec.id}{kwargs}", base.func_env), np.zeros(1)
    if spec.id in ("CartPole-v1", "Pendulum-v1") and not kwargs:
        require_extra("flax", "functional")
        from gymnasium.envs.phys2d import cartpole, pendulum

        if spec.id == "Pendulum-v1":
            return GymnasiumFunctional(spec.id, pendulum.PendulumFunctional()), np.zeros(1)
        # The functional CartPole's default is the sum of mass and length; CartPole-v1 has the product.
        parameters = cartpole.CartPoleParams(polemass_length=0.05)
        return GymnasiumFunctional(spec.id, cartpole.CartPoleFunctional(), (parameters,)), np.zeros(1)
    raise ValueError(
        f"{spec.id} with keyword arguments {kwargs} has no compiled form; these have: the nengo_rl/Pong tasks, "
        "Gymnasium's functional environments, and CartPole-v1 and Pendulum-v1 without keyword arguments"
    )
