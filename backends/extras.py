"""Import of optional dependencies."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require_extra(module_name: str, extra: str, option: str = "--extra") -> None:
    if find_spec(module_name) is None:
        raise MissingExtraError(
            f"{module_name} is not installed; install the {option[2:]} {extra!r} with 'uv sync {option} {extra}'"
        )


def import_extra(module_name: str, extra: str) -> ModuleType:
    require_extra(module_name, extra)
    return import_module(module_name)
