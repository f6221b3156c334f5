"""Lossless conversion of settings to the types that both JSON and TOML have.

Any other value becomes a table with one tag as its key, such as {"__tuple__": [1, 2]}.
"""

from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

DECODERS: dict[str, Callable[[Any], Any]] = {
    "__none__": lambda _: None,
    "__tuple__": tuple,
    "__items__": dict,
    "__path__": Path,
    "__array__": lambda table: np.array(table["values"], table["dtype"]).reshape(table["shape"]),
}


def encode_value(value: Any) -> Any:
    match value:
        case None:
            return {"__none__": True}
        case _ if type(value) in (bool, int, float, str):  # A subclass, such as an Enum, would lose its type.
            return value
        case list():
            return [encode_value(element) for element in value]
        case tuple() if type(value) is tuple:
            return {"__tuple__": encode_value(list(value))}
        case dict() if all(type(key) is str and key not in DECODERS for key in value):
            return {key: encode_value(element) for key, element in value.items()}
        case dict():
            return {"__items__": encode_value([list(item) for item in value.items()])}
        case PurePath():
            return {"__path__": str(value)}
        case np.ndarray() if value.dtype.kind in "biufU":
            return {"__array__": {"values": value.ravel().tolist(), "dtype": value.dtype.str, "shape": [*value.shape]}}
    raise ValueError(
        f"{value!r} cannot be stored in a configuration; use numbers, strings, paths, None, arrays, lists, tuples "
        "and dicts, or create the environment in a factory"
    )


def decode_value(value: Any) -> Any:
    """Invert `encode_value`, and replace NumPy scalars with Python's. Other values are unchanged."""
    if type(value) in (list, tuple):
        return type(value)(map(decode_value, value))
    if isinstance(value, dict):
        table = {decode_value(key): decode_value(element) for key, element in value.items()}
        if len(table) == 1 and (tag := next(iter(table))) in DECODERS:
            try:
                return DECODERS[tag](table[tag])
            except (KeyError, TypeError) as error:
                raise ValueError(f"{table!r} is not a valid {tag} table ({error})") from None
        return table
    return value.item() if isinstance(value, np.generic) else value
