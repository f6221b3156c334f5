"""Experiment files, and their expansion into runs."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from nengo_rl.benchmarks.file_names import create_file_name, reserve_name
from nengo_rl.config import CONFIG_TYPES, RunConfig, Settings
from nengo_rl.runtime.config_files import create_config, validate_settings

MAX_RUN_COUNT = 100_000
PRODUCT_KEYS = {"env_id": "environments", "model": "models", "seed": "seeds"}

type Condition = tuple[str, str]  # An environment id and a label


class Experiment(Settings):
    """The product of its lists and overrides. Each of `groups` replaces some of the other keys."""

    environments: list[str] = Field(min_length=1)
    models: list[str] = Field(["actor-critic"], min_length=1)
    encoders: list[str] = Field(default_factory=list)
    seeds: list[int] = Field(min_length=1)
    evaluation_episodes: int = Field(0, ge=0)
    settings: dict[str, Any] = Field(default_factory=dict)
    overrides: dict[str, dict[str, Any]] = Field({"": {}}, min_length=1)


class Run(NamedTuple):
    """`label` names the runs that differ only in environment and seed; `path` is relative."""

    config: RunConfig
    label: str
    path: Path
    evaluation_episodes: int


def assign_paths(runs: Iterable[Run], existing: Mapping[Condition, Path]) -> Iterator[Run]:
    """Give each environment and label a directory of its own: the one in `existing`, or else a new one."""
    directories, reserved = dict(existing), {path.as_posix().casefold() for path in existing.values()}
    for run in runs:
        condition = (run.config.env_id or "", run.label)
        if condition not in directories:
            name = "/".join(map(create_file_name, condition))
            directories[condition] = Path(reserve_name(name, repr(condition), reserved))
        yield run._replace(path=directories[condition] / f"seed-{run.config.seed}")


def select_applicable(values: Mapping[str, Any], model: str, models: list[str]) -> dict[str, Any]:
    """Drop the settings that `model` lacks but another of `models` has; unknown ones remain."""
    known = {key for name in models if name in CONFIG_TYPES for key in CONFIG_TYPES[name].model_fields}
    own = CONFIG_TYPES[model].model_fields if model in CONFIG_TYPES else {}
    return {key: value for key, value in values.items() if key in own or key not in known}


def select_encoders(experiment: Experiment, name: str) -> list[str]:
    """Return the encoders that the labels of the override `name` show; "" for none."""
    if "encoder" not in experiment.overrides[name]:
        return experiment.encoders or [""]
    encoder = experiment.overrides[name]["encoder"]
    is_in_name = not experiment.encoders and encoder in re.findall(r"[\w-]+", name)
    return ["" if is_in_name else encoder]


def expand_product(experiment: Experiment) -> Iterator[Run]:
    for key in {*experiment.settings, *itertools.chain(*experiment.overrides.values())} & PRODUCT_KEYS.keys():
        raise ValueError(f"Invalid experiment: {key!r} cannot be a setting or an override; use {PRODUCT_KEYS[key]!r}")
    # Seeds vary slowest, so that an incomplete experiment already covers every condition.
    for seed, env_id, model, name in itertools.product(
        experiment.seeds, experiment.environments, experiment.models, experiment.overrides
    ):
        has_encoder = model in CONFIG_TYPES and "encoder" in CONFIG_TYPES[model].model_fields
        for encoder in select_encoders(experiment, name) if has_encoder else [""]:
            values = experiment.settings | ({"encoder": encoder} if encoder else {}) | experiment.overrides[name]
            config = create_config(
                select_applicable(values, model, experiment.models), env_id=env_id, model=model, seed=seed
            )
            label = " ".join(filter(None, (model, encoder, name)))
            yield Run(config, label, Path(), experiment.evaluation_episodes)


def expand_experiment(values: Mapping[str, Any]) -> list[Run]:
    """Return the runs of an experiment file's contents, or raise a ValueError that names the key."""
    shared = dict(values)
    groups = shared.pop("groups", [{}])
    if not (isinstance(groups, list) and groups and all(isinstance(group, dict) for group in groups)):
        raise ValueError("Invalid experiment: groups must be an array of tables, written as [[groups]]")
    experiments = [validate_settings(Experiment, shared | group) for group in groups]
    run_count = sum(
        len(e.seeds) * len(e.environments) * len(e.models) * len(e.overrides) * max(len(e.encoders), 1)
        for e in experiments
    )
    if run_count > MAX_RUN_COUNT:
        raise ValueError(f"The experiment has up to {run_count:,} runs; the limit is {MAX_RUN_COUNT:,}")
    runs: dict[Path, Run] = {}
    for run in assign_paths(itertools.chain.from_iterable(map(expand_product, experiments)), {}):
        if runs.setdefault(run.path, run) is not run:
            raise ValueError(
                f"Invalid experiment: two runs would use {run.path}; remove the duplicate or rename an override"
            )
    return list(runs.values())
