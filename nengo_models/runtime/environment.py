"""An agent's environment: how it is created, copied for evaluation, and identified in a checkpoint."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from numpy.typing import NDArray

from nengo_rl.envs.copies import borrow_environment, copy_state
from nengo_rl.envs.factory import EnvironmentSource, create_environment
from nengo_rl.envs.functional import NOT_COMPILABLE
from nengo_rl.envs.layers import create_state_reader, freeze_statistics, get_layers, write_state
from nengo_rl.envs.observations import ObservationAdapter
from nengo_rl.envs.registration import find_registration, read_parameters
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.model import Preprocessor
from nengo_rl.runtime.values import encode_value


def identify_source(source: EnvironmentSource, config: RunConfig) -> dict[str, Any]:
    """Return the `env_id` and `env_kwargs` that rebuild `source`; the id is None if none does."""
    if isinstance(source, str):
        return {"env_id": source}
    # A factory can return something else on each call.
    registration = find_registration(create_environment(source)) if isinstance(source, gym.Env) else None
    env_id, env_kwargs = registration or (None, {})
    try:
        stored_kwargs = encode_value(env_kwargs)
    except ValueError:
        env_id, env_kwargs, stored_kwargs = None, {}, {}
    if any(stored_kwargs.get(name) != encode_value(value) for name, value in config.env_kwargs.items()):
        raise ValueError(
            f"env_kwargs={config.env_kwargs} has no effect on an instance or a factory; pass an id, or give "
            "these arguments to gymnasium.make yourself"
        )
    if config.compile_environment and env_id is None:
        raise ValueError(NOT_COMPILABLE)
    return {"env_id": env_id, "env_kwargs": env_kwargs}


def get_observation_labels(env: gym.Env) -> list[str]:
    """Return a label for each variable: the task's `metadata["observation_labels"]`, unless a wrapper changes them."""
    size, labels = ObservationAdapter(env.observation_space).size, env.metadata.get("observation_labels", ())
    if len(labels) == size and env.observation_space == env.unwrapped.observation_space:
        return [str(label) for label in labels]
    return [f"Variable {index}" for index in range(size)]


class AgentEnvironment:
    """The training environment, with its wrappers and its preprocessor.

    Attributes:
        config: The given configuration, with the `env_id` and `env_kwargs` of `source`.
        env: The environment as the model observes it.
        is_interrupted: An evaluation has ended the training environment's current episode.
    """

    def __init__(self, source: EnvironmentSource, config: RunConfig, arrays: Mapping[str, NDArray] | None) -> None:
        self.config = config.model_copy(update=identify_source(source, config))
        self._source, self._preprocessor_type = source, config.get_component("observation")
        self._phase_kwargs: Mapping[str, Any] = config.phases[0].env_kwargs if config.phases else {}
        self._base_env = self._create_base_environment(self._phase_kwargs)
        self.preprocessor: Preprocessor = self._preprocessor_type(
            config, self._base_env, arrays, **config.get_model_settings(self._preprocessor_type)
        )
        self.apply_preprocessor()
        self.is_interrupted = False
        self._parameters = read_parameters(self._base_env, is_scalar_only=True)

    def _create_base_environment(self, env_kwargs: Mapping[str, Any]) -> gym.Env:
        if env_kwargs and not isinstance(self._source, str):
            raise ValueError(f"The keyword arguments {env_kwargs} need an environment id, not an instance or a factory")
        return create_environment(
            self._source,
            {**self.config.env_kwargs, **env_kwargs},
            self.config.wrapper_pairs,
            needs_images=self._preprocessor_type.needs_images,
        )

    def apply_preprocessor(self) -> None:
        self.env = self.preprocessor.wrap_environment(self._base_env)

    def create_variant(self, phase_kwargs: Mapping[str, Any]) -> gym.Env:
        """Return a new environment with the keyword arguments of a phase."""
        return self.preprocessor.wrap_environment(self._create_base_environment(phase_kwargs))

    def select_variant(self, phase_kwargs: Mapping[str, Any]) -> bool:
        """Replace `env`, unless it has the keyword arguments of this phase already; return whether it did."""
        if encode_value(dict(phase_kwargs)) == encode_value(dict(self._phase_kwargs)):
            return False
        base_env = self._create_base_environment(phase_kwargs)
        self.env.close()
        self._base_env, self._phase_kwargs = base_env, phase_kwargs
        self._parameters = read_parameters(base_env, is_scalar_only=True)
        self.apply_preprocessor()
        return True

    def get_stored_config(self) -> RunConfig:
        """Return `config`, without its id if the user has since assigned a parameter of the environment."""
        # With an id, a user's own classes could have assigned it themselves, and would again.
        is_stock = all(type(x).__module__.startswith(("gymnasium.", "nengo_rl.")) for x in get_layers(self._base_env))
        is_checked = is_stock or not isinstance(self._source, str)
        if is_checked and read_parameters(self._base_env, is_scalar_only=True) != self._parameters:
            return self.config.model_copy(update={"env_id": None, "env_kwargs": {}})
        return self.config

    def create_copy(self, **env_kwargs: Any) -> gym.Env:
        """Return a new environment in the state of `env`, or `env` itself if the source gives no other."""
        env = self._create_base_environment({**self._phase_kwargs, **env_kwargs})
        if env.unwrapped is self.env.unwrapped:
            return self.env
        if env_kwargs.keys() <= {"render_mode"}:
            copy_state(self._base_env, env)
        else:  # A copy of every attribute would undo the new arguments.
            write_state(env, create_state_reader(self._base_env)())
        return self.preprocessor.wrap_environment(env)

    @contextmanager
    def open_evaluation(self, env: gym.Env | None) -> Iterator[gym.Env]:
        """Yield `env`, or by default a copy of the training environment, whose own state is preserved."""
        evaluation_env = self.create_copy() if env is None else env
        if evaluation_env.unwrapped is self.env.unwrapped:
            with borrow_environment(evaluation_env) as can_continue:
                self.is_interrupted |= not can_continue
                freeze_statistics(evaluation_env)
                yield evaluation_env
        elif env is None:
            with evaluation_env:
                freeze_statistics(evaluation_env)
                yield evaluation_env
        else:
            yield env
