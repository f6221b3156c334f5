"""Settings, which are declared once: as keyword parameters of the constructor that uses them."""

import inspect
import pkgutil
from annotationlib import Format, ForwardRef
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

# The parameters that a component receives from its parent.
SUPPLIED_NAMES = frozenset(
    {"spec", "seed", "label", "dimensions", "symbol_counts", "preference_count", "step_duration"}
)


@cache
def get_entry_points(group: str) -> dict[str, str]:
    """Return the module:Class of each name that an installed package has registered in `group`."""
    return {entry.name: entry.value for entry in read_entry_points().select(group=group)}


read_entry_points, load_class = cache(entry_points), cache(pkgutil.resolve_name)


class Component(NamedTuple):
    """The values of a setting that selects a subclass of `base`: an entry point of `group`, or module:Class.

    Attributes:
        required_flag: A class attribute that must be true.
    """

    group: str
    base: type
    required_flag: str | None = None

    @property
    def names(self) -> list[str]:
        entries = sorted(get_entry_points(self.group).items())
        return [
            name for name, path in entries if not self.required_flag or getattr(load_class(path), self.required_flag)
        ]

    def resolve_type(self, setting: str, value: Any) -> Any:
        """Return the class that `value` is or names."""
        resolved = value
        if isinstance(value, str) and value in get_entry_points(self.group):
            resolved = load_class(get_entry_points(self.group)[value])
        elif isinstance(value, str) and ":" in value:
            try:
                resolved = pkgutil.resolve_name(value)
            except (AttributeError, ImportError, ValueError) as error:
                raise ValueError(f"cannot import {setting} {value!r} ({error}); pass {setting} explicitly") from error
        elif not isinstance(value, type):
            raise ValueError(f"unknown {setting} {value!r}; expected module:Class or one of {', '.join(self.names)}")
        # Checkpoints name their classes, so other callables must not be accepted.
        if not (isinstance(resolved, type) and issubclass(resolved, self.base)):
            raise ValueError(f"{setting} {value!r} is not a subclass of {self.base.__name__}")
        if self.required_flag and not getattr(resolved, self.required_flag):
            raise ValueError(f"{setting} {value!r} cannot be used here, because its {self.required_flag} is false")
        return resolved

    def get_name(self, value: Any) -> Any:
        """Return the name under which a configuration stores `value`, if that is a class."""
        if not isinstance(value, type):
            return value
        path = f"{value.__module__}:{value.__qualname__}"
        names = [name for name, target in get_entry_points(self.group).items() if target == path]
        return names[0] if names else path


@dataclass(frozen=True, eq=False)
class Declaration:
    description: str = ""
    name: str | None = None
    defines_encoding: bool = False
    is_learning_rate: bool = False
    component: Component | None = None
    requires: Mapping[str, Any] = field(default_factory=dict)
    constraints: Mapping[str, Any] = field(default_factory=dict)


def declare_setting(
    description: str,
    *,
    defines_encoding: bool = False,
    is_learning_rate: bool = False,
    name: str | None = None,
    component: Component | None = None,
    requires: Mapping[str, Any] | None = None,
    **constraints: Any,
) -> Declaration:
    """Describe a keyword parameter: `gain: Annotated[float, declare_setting("Input gain.", gt=0)] = 1.0`.

    Args:
        defines_encoding: Trained weights are valid only for this value, so `Agent.load` refuses another.
        is_learning_rate: `DivergenceError` names the setting.
        name: The name of the setting, if it is not that of the parameter.
        component: The setting selects a class, whose own settings are added.
        requires: The values that other settings must have for this one to take effect.
        constraints: Arguments of `pydantic.Field`, such as `ge`, `gt`, `le` and `lt`.
    """
    return Declaration(description, name, defines_encoding, is_learning_rate, component, requires or {}, constraints)


class Parameter(NamedTuple):
    """A constructor's parameter. It is a setting if it has a declaration."""

    keyword: str
    annotation: Any
    default: Any
    declaration: Declaration | None


def iterate_constructors(cls: type) -> Iterator[Any]:
    """Yield the constructor of `cls`, and those of the bases to which it passes `**keywords`."""
    for base in cls.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            yield constructor
            if not inspect.unwrap(constructor).__code__.co_flags & inspect.CO_VARKEYWORDS:
                return


def read_parameter(parameter: inspect.Parameter, annotation: Any, is_implicit: bool) -> Parameter:
    name, default = parameter.name, parameter.default
    extras = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    declaration = next((extra for extra in extras if isinstance(extra, Declaration)), None)
    if annotation is None or isinstance(annotation, ForwardRef):
        annotation = type(default) if isinstance(default, bool | int | float | str) else Any
    is_plain = default in (None, parameter.empty) if not hasattr(default, "shape") else False
    if is_implicit and declaration is None and (is_plain or isinstance(default, int | float | str | tuple | list)):
        is_rate = name.endswith("learning_rate")
        declaration = Declaration(defines_encoding=not is_rate, is_learning_rate=is_rate)
    return Parameter(name, annotation, ... if default is parameter.empty else default, declaration)


@cache
def get_parameters(cls: type) -> dict[str, Parameter]:
    """Return the keyword parameters of the constructor of `cls`, by setting name.

    In a user's class, a parameter without a declaration is a setting too. It is taken to define the
    encoding, unless its name ends with "learning_rate".
    """
    parameters: dict[str, Parameter] = {}
    for constructor in iterate_constructors(cls):
        hints = get_type_hints(constructor, include_extras=True, format=Format.FORWARDREF)
        is_implicit = constructor.__module__.partition(".")[0] not in ("nengo", "nengo_rl", "nengo_spa")
        for name, parameter in inspect.signature(constructor, annotation_format=Format.FORWARDREF).parameters.items():
            is_keyword = parameter.default is not parameter.empty or parameter.kind is parameter.KEYWORD_ONLY
            if is_keyword and name not in SUPPLIED_NAMES:
                result = read_parameter(parameter, hints.get(name), is_implicit)
                parameters.setdefault(getattr(result.declaration, "name", None) or name, result)
    return parameters


def find_settings(cls: type) -> dict[str, Parameter]:
    """Return the settings of `cls` and of the classes in its attribute `parts`."""
    settings = {name: parameter for name, parameter in get_parameters(cls).items() if parameter.declaration}
    for part in getattr(cls, "parts", ()):
        settings |= find_settings(part) | settings
    return settings


def select_settings(cls: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `settings` that the constructor of `cls` names, as its keyword arguments."""
    return {parameter.keyword: settings[name] for name, parameter in get_parameters(cls).items() if name in settings}
