"""Replacements for components of Nengo GUI. They keep the class names, which a layout file stores."""

import json
from collections import deque
from importlib.resources import files
from typing import Any

import nengo
from nengo_gui import components
from nengo_gui.components import htmlview, raster, slider

MAX_REPEAT_INTERVAL = 50  # Time steps after which an unchanged view is sent again.


class ChangeQueue(deque[str]):
    """An HTML view's message queue that skips repeats. The GUI appends one on every time step."""

    def __init__(self) -> None:
        super().__init__(maxlen=2)
        self._content, self._repeat_count = "", 0

    def append(self, message: str) -> None:
        content = message.partition(" ")[2]
        self._repeat_count += 1
        if content != self._content or self._repeat_count >= MAX_REPEAT_INTERVAL:
            self._content, self._repeat_count = content, 0
            super().append(message)


class HTMLView(htmlview.HTMLView):
    def add_nengo_objects(self, page: Any) -> None:
        self.data = ChangeQueue()
        super().add_nengo_objects(page)


class Raster(raster.Raster):
    """A raster with no more rows than its ensemble has neurons."""

    def attach(self, page: Any, config: Any, uid: str) -> None:
        config.n_neurons = min(config.n_neurons, self.max_neurons)
        super().attach(page, config, uid)


class SliderOutput(slider.OverriddenOutput):
    def make_step(self, *arguments: Any, **options: Any) -> Any:
        step = super().make_step(*arguments, **options)
        step.last_time = 0.0  # With None, the first step discards the value that the user has set.
        return step


class Slider(slider.Slider):
    """A slider whose Node outputs the value on the handle. components.js is its browser side."""

    def __init__(self, node: nengo.Node) -> None:
        super().__init__(node)
        self.override_output = SliderOutput(self.base_output, self.to_client, self.from_client)
        self._has_sent_start_value = False

    def javascript(self) -> str:
        return files("nengo_rl.gui").joinpath("components.js").read_text() + super().javascript()

    def update_client(self, client: Any) -> None:
        if self.original_id != id(self) and not self._has_sent_start_value:
            # An edit of the script has replaced the component, whose handles are still on the page.
            client.write_text(json.dumps(self.start_value.tolist()))
            self._has_sent_start_value = True
        super().update_client(client)


def install_components() -> None:
    """Make layout files and the GUI's menus create the classes of this module."""
    for component_type in (HTMLView, Raster, Slider):
        setattr(components, component_type.__name__, component_type)
