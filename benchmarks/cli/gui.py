"""`nengo-rl gui`."""

import math
import re
import signal
import tempfile
import threading
import warnings
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Settings

DEFAULT_SCRIPT_NAME = "controller_gui.py"
MAX_PORT = 65_535


def format_literal(value: Any) -> str:
    """Return ASCII Python source that evaluates to `value` without any import."""
    match value:
        case float() if not math.isfinite(value):
            return f"float('{value}')"
        case None | str() | int() | float():
            return ascii(value)
        case list():
            return f"[{', '.join(map(format_literal, value))}]"
        case tuple():
            return f"({''.join(f'{format_literal(item)}, ' for item in value)})"
        case dict():
            return f"{{{', '.join(f'{format_literal(key)}: {format_literal(item)}' for key, item in value.items())}}}"
    raise ValueError(f"A script's settings must be numbers, strings, lists or tables of them, got {value!r}")


def write_script(path: Path, name: str, source: str, settings: Mapping[str, Any]) -> None:
    """Write the script `name` and its layout to new files, with `source` and `settings` as literals."""
    templates = files("nengo_rl.gui.scripts")
    arguments = ", ".join([ascii(source), *(f"{key}={format_literal(value)}" for key, value in settings.items())])
    script = re.sub(r"create_model\(.*\)", lambda _: f"create_model({arguments})", (templates / name).read_text())
    texts = {path: script, Path(f"{path}.cfg"): (templates / f"{name}.cfg").read_text()}
    if existing := next(filter(Path.exists, texts), None):
        raise FileExistsError(f"{existing} exists; pass a new file to --script, or open a script with `nengo {path}`")
    for target, text in texts.items():
        with target.open("x") as file:
            file.write(text)


def create_server(path: Path, port: int) -> Any:
    """Return a Nengo GUI that listens on `port`. It reads the script at `path` when a page opens."""
    from nengo_gui import exec_env
    from nengo_gui.gui import BaseGUI
    from nengo_gui.guibackend import GuiServerSettings, ModelContext

    if not 0 <= port <= MAX_PORT:
        raise ValueError(f"--port must be from 0 to {MAX_PORT}, got {port}")
    # Probing for nengo_dl would import TensorFlow.
    exec_env.known_modules[:] = [name for name in exec_env.known_modules if name != "nengo_dl"]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Cannot bind to address")  # The warning has the cause.
            return BaseGUI(ModelContext(filename=str(path)), GuiServerSettings(("127.0.0.1", port), auto_shutdown=0))
    except (OSError, UserWarning) as error:
        raise OSError(f"Cannot use --port {port}; pass another, or 0 for a free one: {error}") from None


def run_server(gui: Any, opens_browser: bool) -> None:
    url = str(gui.server.get_url())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print(f"Nengo GUI is at {url}\nPress Ctrl+C to stop it.", flush=True)
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        gui.start()


def resolve_arguments(source: str | None, config: Path | None, overrides: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the source and the keyword arguments of `create_model`. They do not refer to the file `config`."""
    from nengo_rl.runtime.config_files import read_settings

    values = read_settings(config)
    env_id = values.pop("env_id", None)
    if source is not None and Path(source).exists():
        return str(Path(source).resolve()), values | ({"env_id": env_id} if env_id else {}) | overrides
    if not isinstance(source := source or env_id, str):
        raise ValueError("Pass an environment id or a run directory, or set env_id in the configuration file")
    return source, ({"config": values} if values else {}) | overrides


def open_gui(
    source: Annotated[Positional[str | None], tyro.conf.arg(metavar="ENV_ID|RUN_DIRECTORY")] = None,
    *,
    config: Path | None = None,
    script: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
    settings: Settings,
) -> None:
    """Open a new or trained model in Nengo GUI.

    Args:
        source: Gymnasium id, or the run directory of a trained agent.
        config: TOML file with any of the settings; flags override it.
        script: New file that keeps the script and its layout; by default they are temporary.
        port: Port on 127.0.0.1; 0 selects a free one.
        no_browser: Print the address without opening it.
    """
    from nengo_rl.backends.extras import import_extra
    from nengo_rl.benchmarks.cli.flags import get_overrides

    import_extra("nengo_gui", "gui")
    from nengo_rl.gui import create_model

    source, arguments = resolve_arguments(source, config, get_overrides(settings))
    model = create_model(source, **arguments)  # Reports invalid input before the page opens.
    name = model.controller.gui_script or DEFAULT_SCRIPT_NAME
    with tempfile.TemporaryDirectory() as directory:
        path = script or Path(directory) / name
        gui = create_server(path, port)  # First, so that its failure leaves no file.
        write_script(path, name, source, arguments)
        run_server(gui, not no_browser)
