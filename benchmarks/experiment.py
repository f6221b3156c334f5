"""Experiment files, and their expansion into runs."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from nengo_rl.benchmarks.file_names import create_file_name, reserve_name
from nengo_rl.runtime.config import RunConfig, get_config_type
from nengo_rl.runtime.config_files import create_config, find_active_names, select_applicable
from nengo_rl.runtime.validation import Settings, validate_settings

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
    phases: list[dict[str, Any]] = Field(default_factory=list)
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


def select_encoders(experiment: Experiment, name: str) -> list[str]:
    """Return the encoders that the labels of the override `name` show; "" for none."""
    if "encoder" not in experiment.overrides[name]:
        return experiment.encoders or [""]
    encoder = experiment.overrides[name]["encoder"]
    is_in_name = not experiment.encoders and encoder in re.findall(r"[\w-]+", name)
    return ["" if is_in_name else encoder]


def list_variants(experiment: Experiment) -> list[tuple[str, dict[str, Any]]]:
    """Return the label and the settings of each combination of a model, an override and an encoder."""
    for key in {*experiment.settings, *itertools.chain(*experiment.overrides.values())} & PRODUCT_KEYS.keys():
        raise ValueError(f"Invalid experiment: {key!r} cannot be a setting or an override; use {PRODUCT_KEYS[key]!r}")
    if experiment.phases and "phases" in experiment.settings:
        raise ValueError("Invalid experiment: phases are given both as [[phases]] and in [settings]; remove one")
    settings, variants = experiment.settings | ({"phases": experiment.phases} if experiment.phases else {}), []
    for model, (name, override) in itertools.product(experiment.models, experiment.overrides.items()):
        has_encoder = "encoder" in get_config_type({"model": model}).model_fields
        for encoder in select_encoders(experiment, name) if has_encoder else [""]:
            values = settings | ({"encoder": encoder} if encoder else {}) | override | {"model": model}
            variants.append((" ".join(filter(None, (model, encoder, name))), values))
    return variants


def expand_products(experiments: list[Experiment]) -> Iterator[Run]:
    variants = [list_variants(experiment) for experiment in experiments]
    used_names = find_active_names(values for _, values in itertools.chain(*variants))
    for experiment, labelled in zip(experiments, variants, strict=True):
        applicable = [(label, select_applicable(values, used_names)) for label, values in labelled]
        # Seeds vary slowest, so that an incomplete experiment already covers every condition.
        for seed, env_id, (label, values) in itertools.product(experiment.seeds, experiment.environments, applicable):
            yield Run(create_config(values, env_id=env_id, seed=seed), label, Path(), experiment.evaluation_episodes)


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
    for run in assign_paths(expand_products(experiments), {}):
        if runs.setdefault(run.path, run) is not run:
            raise ValueError(
                f"Invalid experiment: two runs would use {run.path}; remove the duplicate or rename an override"
            )
    return list(runs.values())
