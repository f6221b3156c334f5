"""The phases of a run. The current one follows from the history and the step count, so a checkpoint needs no more."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from nengo_rl.envs.driver import EnvironmentDriver
from nengo_rl.runtime.config import Phase, RunConfig
from nengo_rl.runtime.controller import Controller
from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.lesion import Lesion, create_lesion

if TYPE_CHECKING:
    from nengo_rl.runtime.training import Trainer


class Span(NamedTuple):
    """A phase, and the totals of steps and episodes at which it ends. Without phases, a run is one span."""

    phase_index: int | None = None
    first_step: int = 0
    last_step: float = math.inf
    last_episode: float = math.inf
    is_learning: bool = True
    env_kwargs: Mapping[str, Any] = {}
    lesions: tuple[Lesion, ...] = ()


def check_spaces(env: gym.Env, reference: gym.Env, config: RunConfig) -> None:
    spaces, expected = (EnvironmentDriver(x, 0).describe_spaces() for x in (env, reference))
    if spaces != expected:
        raise ValueError(f"env_kwargs give the spaces ({spaces}), but the first phase has ({expected})")
    encoder_type = config.resolve_components(dict(config)).get("encoder")
    if encoder_type and encoder_type.uses_bounds and env.observation_space != reference.observation_space:
        raise ValueError(
            f"env_kwargs change the bounds from {reference.observation_space} to {env.observation_space}, "
            f"but the cells of encoder={config.encoder!r} cover fixed bounds"
        )


def create_lesions(phase: Phase, config: RunConfig, controller: Controller | None) -> tuple[Lesion, ...]:
    if (lesion := phase.lesion) is None:
        return ()
    if controller is None:
        raise ValueError(f"a lesion needs a Nengo model, and model={config.model!r} is not one")
    seed = config.seed if lesion.seed is None else lesion.seed
    return (create_lesion(controller, lesion.target, lesion.fraction, lesion.indices, seed),)


class Protocol:
    """The configuration's phases. The constructor raises a ValueError for any that could not run."""

    def __init__(self, environment: AgentEnvironment, controller: Controller | None) -> None:
        self._config = config = environment.config
        self._lesions = []
        for index, phase in enumerate(config.phases):
            try:
                self._lesions.append(create_lesions(phase, config, controller))
                if index and (phase.env_kwargs or config.phases[0].env_kwargs):
                    with environment.create_variant(phase.env_kwargs) as env:
                        check_spaces(env, environment.env, config)
            except ValueError as error:
                raise ValueError(f"Invalid phase {index + 1}, {phase.name!r}: {error}") from error

    def iterate_spans(self, trainer: Trainer) -> Iterator[Span]:
        """Yield the spans up to the first that is not complete when the iteration continues."""
        if not self._config.phases:
            yield Span(last_episode=self._config.max_episodes or math.inf)
        step = episode = 0
        for index, (phase, lesions) in enumerate(zip(self._config.phases, self._lesions, strict=True)):
            limits = step + (phase.steps or math.inf), episode + (phase.episodes or math.inf)
            yield (span := Span(index, step, *limits, phase.is_learning, phase.env_kwargs, lesions))
            if not trainer.has_completed(span):
                return
            if phase.episodes:
                episode += phase.episodes
                step = trainer.history[episode - 1].step
            else:
                step = int(span.last_step)
                episode = int(np.searchsorted(trainer.history.steps, step, side="right"))

    def find_latest_span(self, trainer: Trainer) -> Span:
        """Return the span of the latest step, or the first one before any step."""
        first, *others = self.iterate_spans(trainer)
        return next((span for span in reversed(others) if span.first_step < trainer.latest.step_count), first)

    def is_complete(self, trainer: Trainer) -> bool:
        """Return whether there are phases, and the last one has ended."""
        return bool(self._config.phases) and all(map(trainer.has_completed, self.iterate_spans(trainer)))
