"""`nengo-rl gui`."""

import re
import signal
import tempfile
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional

from nengo_rl.benchmarks.cli.options import Settings

SCRIPT_NAMES = {"actor-critic": "actor_critic_gui.py", "stqn": "stqn_gui.py"}


def write_script(path: Path, model_name: str, source: str, settings: Mapping[str, Any]) -> None:
    """Write the model's script and layout to new files, with `source` and `settings` as literals."""
    templates, name = files("nengo_rl.gui.scripts"), SCRIPT_NAMES[model_name]
    arguments = ", ".join([ascii(source), *(f"{key}={value!a}" for key, value in settings.items())])
    script = re.sub(r"create_model\(.*\)", lambda _: f"create_model({arguments})", (templates / name).read_text())
    for target, text in ((path, script), (Path(f"{path}.cfg"), (templates / f"{name}.cfg").read_text())):
        with target.open("x") as file:
            file.write(text)


def serve_script(path: Path, port: int, opens_browser: bool) -> None:
    from nengo_gui import exec_env
    from nengo_gui.gui import BaseGUI
    from nengo_gui.guibackend import GuiServerSettings, ModelContext

    exec_env.known_modules.remove("nengo_dl")  # Probing for it would import TensorFlow.
    gui = BaseGUI(ModelContext(filename=str(path)), GuiServerSettings(("127.0.0.1", port), auto_shutdown=0))
    url = str(gui.server.get_url())
    print(f"Nengo GUI is at {url}\nPress Ctrl+C to stop it.", flush=True)
    if opens_browser:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        gui.start()


def open_gui(
    source: Annotated[Positional[str], tyro.conf.arg(metavar="ENV_ID|RUN_DIRECTORY")],
    *,
    script: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
    settings: Settings,
) -> None:
    """Open a new or trained model in Nengo GUI.

    Args:
        source: Gymnasium id, or the run directory of a trained agent.
        script: New file that keeps the script and its layout; by default they are temporary.
        port: Port on 127.0.0.1; 0 selects a free one.
        no_browser: Print the address without opening it.
    """
    from nengo_rl.backends.extras import import_extra
    from nengo_rl.benchmarks.cli.flags import get_overrides

    import_extra("nengo_gui", "gui")
    from nengo_rl.gui import create_model

    overrides = get_overrides(settings)
    source = str(Path(source).resolve()) if Path(source).exists() else source
    model_name = create_model(source, **overrides).label  # Reports invalid input before the page opens.
    with tempfile.TemporaryDirectory() as directory:
        path = script or Path(directory) / SCRIPT_NAMES[model_name]
        write_script(path, model_name, source, overrides)
        serve_script(path, port, not no_browser)
