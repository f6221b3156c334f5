"""The `info` fields that become columns of the history."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nengo_rl.envs.factory import create_environment
from nengo_rl.envs.tasks.base import Task
from nengo_rl.runtime.config import RunConfig


def is_number(value: Any) -> bool:
    """Return whether `value` is a Boolean or a real number, or an array with one of those."""
    is_array = isinstance(value, int | float) or hasattr(value, "dtype")
    return is_array and np.size(value) == 1 and np.asarray(value).dtype.kind in "biuf"


def describe_missing_field(name: str, info: Mapping[str, Any]) -> str:
    names = [key for key, value in info.items() if is_number(value)]
    return f"logged_info has {name!r}, but the numeric fields of the environment's info are {names}"


def check_logged_info(config: RunConfig) -> None:
    """Raise a ValueError for an unknown field of a built-in task, which has every field on every step."""
    if config.logged_info and config.env_id and not config.wrappers:
        with create_environment(config.env_id, config.env_kwargs) as env:
            if isinstance(env.unwrapped, Task):
                info = env.reset(seed=0)[1]
                for name in (name for name in config.logged_info if name not in info):
                    raise ValueError(describe_missing_field(name, info))


def add_logged_info(metrics: Mapping[str, float], names: Sequence[str], info: Mapping[str, Any]) -> dict[str, float]:
    """Return `metrics` and the fields `names` of an episode's last `info`; NaN for one that is absent or None."""
    columns = dict(metrics)
    for name in names:
        value = info.get(name)
        if name in metrics:
            raise ValueError(f"logged_info has {name!r}, which the model logs already; remove it")
        if not (value is None or is_number(value)):
            raise ValueError(f"logged_info has {name!r}, but info[{name!r}] is {value!r}; expected a number")
        if name not in info:
            warnings.warn(f"{describe_missing_field(name, info)}; it is logged as NaN", stacklevel=1)
        columns[name] = math.nan if value is None else float(np.asarray(value).item())
    return columns
