"""Validation of the tasks' arguments. Each function returns the value in the form that a task uses."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

MAX_MAGNITUDE = 1e6
MIN_POSITIVE = 1e-6
UNITS_PER_METER = {"m": 1.0, "cm": 100.0, "mm": 1000.0}


def parse_number(name: str, value: Any, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, got {value!r}")
    return float(value)


def parse_positive(name: str, value: Any) -> float:
    return parse_number(name, value, MIN_POSITIVE)


def parse_numbers(name: str, values: Any, count: int | None = None) -> list[float]:
    """Return a list of `count` numbers, or by default of at least one."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    if not (isinstance(items, list | tuple) and items and count in (None, len(items))):
        raise ValueError(f"{name} must be a list of {count or 'one or more'} numbers, got {values!r}")
    return [parse_number(f"Each element of {name}", item) for item in items]


def parse_choice[T](name: str, value: T, choices: Collection[T]) -> T:
    if not (np.isscalar(value) or value is None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def parse_flag(name: str, value: Any) -> bool:
    return bool(parse_choice(name, value, (True, False)))


def parse_length_unit(length_unit: str) -> float:
    """Return the number of those units in a meter."""
    return UNITS_PER_METER[parse_choice("length_unit", length_unit, UNITS_PER_METER)]


def parse_duration(name: str, seconds: Any, step_duration: float, min_step_count: int = 0) -> int:
    """Return the number of steps in `seconds`, which must be a whole one."""
    step_count = parse_number(name, seconds, 0) / step_duration
    if not math.isclose(step_count, round(step_count), rel_tol=1e-6) or round(step_count) < min_step_count:
        raise ValueError(
            f"{name} must be a multiple of step_duration = {step_duration:g} s, "
            f"and at least {min_step_count * step_duration:g} s, got {seconds!r}"
        )
    return round(step_count)


def count_steps(distance: float, step_length: float) -> int:
    """Return the fewest steps that cover `distance`; a rounding error adds no step."""
    return math.ceil(distance / step_length * (1 - 1e-12))
