"""Sweep files: the fixed settings and the ranges to search."""

from collections.abc import Mapping
from typing import Any, Self

import optuna
from pydantic import Field, model_validator

from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.config_files import create_config, find_active_names, select_applicable
from nengo_rl.runtime.validation import Settings, validate_settings


class Parameter(Settings):
    """Either `choices`, or a range, which is one of integers if both bounds are integers."""

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: list[bool | int | float | str] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def check_range(self) -> Self:
        if self.choices is None:
            if self.low is None or self.high is None or self.low > self.high or (self.log and self.low <= 0):
                raise ValueError("expected choices, or low <= high, with low > 0 if log is true")
        elif (self.low, self.high) != (None, None):
            raise ValueError("expected either choices, or low and high")
        return self

    @property
    def extremes(self) -> list[Any]:
        return self.choices or [self.low, self.high]

    def create_distribution(self) -> optuna.distributions.BaseDistribution:
        if self.choices:
            return optuna.distributions.CategoricalDistribution(self.choices)
        low, high = self.extremes
        if isinstance(low, int) and isinstance(high, int):
            return optuna.distributions.IntDistribution(low, high, self.log)
        return optuna.distributions.FloatDistribution(low, high, self.log)


class Sweep(Settings):
    trial_count: int = Field(ge=1, le=100_000)
    seeds: list[int] = Field([0], min_length=1)
    settings: dict[str, Any]
    parameters: dict[str, Parameter] = Field(min_length=1)

    def create_configs(self, parameters: Mapping[str, Any]) -> list[RunConfig]:
        """Return one trial's configuration for each seed."""
        values = self.settings | dict(parameters)
        choices = ((name, choice) for name, parameter in self.parameters.items() for choice in parameter.choices or ())
        values = select_applicable(values, find_active_names(values | {name: choice} for name, choice in choices))
        return [create_config(values, seed=seed) for seed in self.seeds]

    def create_extreme_configs(self) -> list[RunConfig]:
        """Return a configuration for each bound and each choice of each parameter."""
        first = {name: parameter.extremes[0] for name, parameter in self.parameters.items()}
        return [
            self.create_configs(first | {name: value})[0]
            for name, parameter in self.parameters.items()
            for value in parameter.extremes
        ]


def read_sweep(values: Mapping[str, Any]) -> Sweep:
    sweep = validate_settings(Sweep, values)
    if "env_id" not in sweep.settings:
        raise ValueError("Invalid sweep: settings.env_id is required")
    if "seed" in sweep.settings:
        raise ValueError("Invalid sweep: 'seed' cannot be a setting; use 'seeds'")
    if sweep.settings.get("phases"):
        raise ValueError("Invalid sweep: 'phases' cannot be a setting, because trials are pruned within one budget")
    for key in ("seed", "phases", "max_steps", "max_episodes"):
        if key in sweep.parameters:
            raise ValueError(f"Invalid sweep: {key!r} cannot be a parameter, because trials would not be comparable")
    return sweep
