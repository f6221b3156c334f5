"""Import of optional dependencies."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

TENSORFLOW_EXTRAS = ("dl", "pixels")


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require_python_3_14(feature: str, library: str) -> None:
    """Raise an error on a later Python, where pyproject.toml leaves out the missing `library`."""
    if sys.version_info >= (3, 15):
        raise MissingExtraError(
            f"{feature} needs Python 3.14, because {library} has no build for later versions; "
            "in a clone, 'uv sync' selects Python 3.14"
        )


def require_extra(module_name: str, extra: str, option: str = "--extra") -> None:
    if find_spec(module_name) is None:
        if extra in TENSORFLOW_EXTRAS:
            require_python_3_14(f"The extra {extra!r}", "TensorFlow")
        raise MissingExtraError(
            f"{module_name} is not installed; install the {option[2:]} {extra!r} with 'uv sync {option} {extra}'"
        )


def import_extra(module_name: str, extra: str) -> ModuleType:
    require_extra(module_name, extra)
    return import_module(module_name)
