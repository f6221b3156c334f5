"""The check that a stored configuration imports no code from the directory that it came from."""

import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from itertools import accumulate
from pathlib import Path
from typing import Any

from nengo_rl.runtime.checkpoint import FILE_NAME


def iterate_module_names(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield the module of each wrapper, and of each setting of the form module:Name."""
    for wrapper in settings.get("wrappers", ()):
        yield str(wrapper.get("entry_point") if isinstance(wrapper, dict) else wrapper).partition(":")[0]
    yield from (value.partition(":")[0] for value in settings.values() if isinstance(value, str) and ":" in value)


def iterate_module_files(module_name: str) -> Iterator[Path]:
    """Yield the files that importing `module_name` would execute first, without importing any."""
    search_path: Any = [*sys.path, str(Path.cwd())]
    for name in accumulate(module_name.split("."), "{}.{}".format):
        if name in sys.modules:
            search_path = getattr(sys.modules[name], "__path__", [])
        elif spec := PathFinder.find_spec(name.rpartition(".")[2], list(search_path)):
            yield from [Path(spec.origin)] if spec.origin else []
            search_path = [str(Path(entry, name.rpartition(".")[2])) for entry in search_path]
        else:
            return


def check_imports(stored: Mapping[str, Any], overrides: Mapping[str, Any], path: Path) -> None:
    """Raise a ValueError if `stored`, read from `path`, names a module in its directory that `overrides` does not.

    A checkpoint file that is not part of a run may lie beside the user's modules, in the current directory.
    """
    directory = (path if path.is_dir() else path.parent).resolve()
    is_run = path.is_dir() or (path.name == FILE_NAME and path.with_name("config.toml").exists())
    if not is_run and Path.cwd().is_relative_to(directory):
        return
    for name in {*iterate_module_names({**stored, **overrides})} - {*iterate_module_names(overrides)}:
        for file in iterate_module_files(name):
            locations = (file.parent.resolve(), file.resolve())
            if any(x.is_relative_to(directory) for x in locations) and not file.is_relative_to(sys.prefix):
                raise ValueError(
                    f"{path} would import {file} from its own directory. If you trust that file, import {name} "
                    f"before loading, or name it in a setting, or pass --imports {name} to 'nengo-rl evaluate'"
                )
