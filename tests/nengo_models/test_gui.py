import math
import os
import re
import runpy
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import nengo
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright

import nengo_rl
from nengo_rl import Agent, gui
from nengo_rl.benchmarks.cli import gui as gui_command
from nengo_rl.gui import backend, firing_fields, markup, plots

from helpers import COMMAND, PONG, call_cli, get_cli_error, mark_extra

CHROMIUM = shutil.which("chromium")
needs_browser = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="chromium is not on PATH")
VIEWS = "[...document.querySelectorAll('.htmlview')].map(view => view.innerHTML)"
SCENE = VIEWS + ".find(html => /step \\d|opponent/.test(html))"
# The text of the views that is small or extends past the view, and that of the raster that is clipped.
UNREADABLE_TEXT = """[...document.querySelectorAll('.htmlview span, text.graph_text')].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest('.htmlview, svg').getBoundingClientRect();
    const isInside = inner.left >= outer.left && inner.right <= outer.right && inner.bottom <= outer.bottom + 1;
    return text.textContent && !(isInside && parseFloat(getComputedStyle(text).fontSize) >= 11);
}).map(text => text.textContent)"""


@contextmanager
def open_page(*command, directory):
    """Start a GUI server and yield its page, which must end without any error."""
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=directory,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
    )
    try:
        url = next(
            match[0]
            for line in process.stdout
            if (match := re.search(r"http://(127.0.0.1|localhost)\S+token=\w+", line))
        )
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
            page, errors = browser.new_page(viewport={"width": 1366, "height": 768}), []
            page.set_default_timeout(180_000)
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(url)
            page.wait_for_function("window.sim && sim.ws.readyState == 1 && document.querySelector('.htmlview')")
            yield page
            assert (errors, page.inner_text("#console_error")) == ([], "")
    finally:
        process.kill()
        process.communicate()


def play_until(page, seconds):
    page.click("#pause_button")
    page.wait_for_function(f"sim.time > {seconds} && {SCENE}")


def reset_page(page):
    page.click("#reset_button")
    page.wait_for_function("sim.time == 0 && sim.time_slider.last_time == 0")


def find_component(page, label):
    return page.locator(".graph").filter(has=page.get_by_text(label, exact=True))


def find_handle(page, label):
    return find_component(page, label).locator("[data-object-type=slider_handle]")


def drag_slider(page, label, pixels_down):
    box = find_handle(page, label).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y + pixels_down, steps=4)
    page.mouse.up()


def type_into_slider(page, label, text):
    find_handle(page, label).click()
    page.fill("#value_in_field", text)
    page.keyboard.press("Enter")


def expect_axis_labels(page, label, expected):
    expect(find_component(page, label).locator("span[style*=nowrap]")).to_have_text(expected, timeout=60_000)


@mark_extra("nengo_gui")
@needs_browser
@pytest.mark.parametrize(
    "arguments",
    [["Pendulum-v1"], ["CartPole-v1", "--encoder", "plastic"], [PONG, "--model", "stqn"]],
    ids=["actor-critic", "plastic", "stqn"],
)
def test_play_changes_the_scene_and_all_text_is_readable(tmp_path, arguments):
    with open_page(COMMAND, "gui", "--no-browser", *arguments, directory=tmp_path) as page:
        play_until(page, 1)
        time, scene = page.evaluate(f"[sim.time, {SCENE}]")
        page.wait_for_function(f"scene => sim.time > {time + 12} && {SCENE} != scene", arg=scene)
        assert page.locator(".htmlview:has(svg)").count() == page.locator(".htmlview").count() >= 5
        assert page.evaluate(UNREADABLE_TEXT) == []


@mark_extra("nengo_gui")
@needs_browser
def test_circuit_page_has_a_raster_of_each_population(tmp_path):
    arguments = ("nengo_rl/WaterMaze-v0", "--model", "circuit")
    with open_page(COMMAND, "gui", "--no-browser", *arguments, directory=tmp_path) as page:
        play_until(page, 1)
        for name in ("Critic", "Dopamine", "Actor"):
            expect(find_component(page, f"{name} cells").locator("path.line").first).to_have_attribute(
                "d", re.compile(r"\d")
            )
        assert page.evaluate(UNREADABLE_TEXT) == []


@mark_extra("nengo_gui")
@needs_browser
def test_model_uses_the_values_that_the_sliders_show(tmp_path):
    script = tmp_path / "model.py"
    arguments = ("CartPole-v1", "--neuron-count", 200, "--script", script)
    with open_page(COMMAND, "gui", "--no-browser", *arguments, directory=tmp_path) as page:
        handles = page.locator("[data-object-type=slider_handle]")
        drag_slider(page, "Learning", 150)
        play_until(page, 3)
        expect_axis_labels(page, "Value", ["0"])

        # After this edit, the two traces show the learning scale and the speed limit.
        text = script.read_text().replace("actor_critic.value", "actor_critic.learning_scale")
        script.write_text(text.replace("actor_critic.td_error", "speed").replace("second=300", "second=200"))
        expect(handles).to_have_text(["1.00", "1.00", "200"], timeout=60_000)
        page.wait_for_function("sim.paused")
        type_into_slider(page, "Rate scale", "3.5")
        type_into_slider(page, "Steps/s", "5000")
        page.click("#pause_button")
        expect_axis_labels(page, "Value", ["3.5"])
        expect_axis_labels(page, "TD error", ["5,000"])

        reset_page(page)
        drag_slider(page, "Learning", 150)
        type_into_slider(page, "Steps/s", "Infinity")
        play_until(page, 1)
        expect_axis_labels(page, "Value", ["0"])
        expect_axis_labels(page, "TD error", ["5,000"])
        expect(handles).to_have_text(["0.00", "3.50", "5000"])

        drag_slider(page, "Learning", -150)
        drag_slider(page, "Rate scale", -50)
        expect_axis_labels(page, "Value", ["2"])
        expect(handles).to_have_text(["1.00", "2.00", "5000"])


@mark_extra("nengo_gui")
@needs_browser
def test_trained_agent_balances_and_reset_restarts_it(tmp_path):
    agent = Agent("CartPole-v1")
    agent.train(10_000)
    agent.save(tmp_path / "agent.npz")
    with open_page(COMMAND, "gui", "--no-browser", tmp_path / "agent.npz", directory=tmp_path) as page:
        play_until(page, 0)
        page.wait_for_function(f"/return [1-4]\\d\\d/.test({SCENE})")
        page.wait_for_function("sim.time > 50")
        reset_page(page)
        play_until(page, 0)
        assert int(re.search(r"step ([\d,]+)", page.evaluate(SCENE))[1].replace(",", "")) < 1000


@mark_extra("nengo_gui")
@needs_browser
def test_controller_script_opens_with_the_nengo_command(tmp_path):
    gui_command.write_script(tmp_path / "model.py", "controller_gui.py", "CartPole-v1", {"neuron_count": 200})
    with open_page(
        Path(COMMAND).with_name("nengo"), "--no-browser", "--port", 0, "model.py", directory=tmp_path
    ) as page:
        play_until(page, 5)
        assert "CartPole-v1" in page.evaluate(SCENE)
        expect_axis_labels(page, "Action", ["1", "0"])
        expect(page.locator("[data-object-type=slider_handle]")).to_have_text(["300"])


@pytest.mark.parametrize(("switch", "scale"), [(0, 1), (1, 0), (1, 0.5)])
def test_sliders_set_the_learning_scale(switch, scale):
    with gui.create_model("CartPole-v1", neuron_count=200) as model:
        switch_node, scale_node, _ = gui.add_controls(model.actor_critic.learning_scale, 1e9)
        switch_node.output, scale_node.output = switch, scale
        probes = nengo.Probe(model.actor_critic.learning_scale), nengo.Probe(model.actor_critic.connection, "weights")
    with nengo_rl.Simulator(model, dt=0.05, progress_bar=False) as simulator:
        simulator.run_steps(100)  # A constant reward teaches nothing until an episode terminates.
    assert np.all(simulator.data[probes[0]] == switch * scale)
    assert simulator.data[probes[1]].any() == bool(switch * scale)


def test_ids_and_labels_are_escaped():
    env = gym.make("CartPole-v1").unwrapped
    env.spec = gym.envs.registration.EnvSpec("Plain-v0")
    env.spec.id = "<img src=x>"
    with nengo.Network():
        view = gui.add_environment_view(nengo_rl.GymnasiumNetwork(env), label="<b>")
    view.output(0.05, np.zeros(4))
    assert "&lt;img src=x&gt;" in view.output._nengo_html_
    assert "<img" not in view.output._nengo_html_
    assert view.label == "&lt;b&gt;"


def test_simulator_has_the_precision_and_time_step_of_the_agent():
    with backend.Simulator(gui.create_model("CartPole-v1", neuron_count=200)) as simulator:
        assert (simulator.dtype, simulator.dt) == ("float32", 0.05)


def read_points(html):
    return np.array([point.split(",") for point in re.search(r'points="(.*?)"', html)[1].split()], float)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-1170.2, 12345.6, ("-1,170", "12,346")),
        (-0.0, 500, ("0", "500")),
        (499.96, 500, ("499.96", "500")),
        (1.5e-7, 2e30, ("1.5e-07", "2e+30")),
    ],
)
def test_axis_labels_distinguish_the_limits(low, high, expected):
    assert markup.format_limits(low, high) == expected


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(4, 20_000), st.floats(0, 1))
def test_line_plot_shows_a_single_outlier_and_the_last_value(count, position):
    values, index = np.zeros(count), int(position * (count - 2))
    values[index], values[-1] = 8, -2
    points = read_points(plots.format_line_plot(values, ""))
    assert points[points[:, 1].argmin()] == pytest.approx([plots.SIZE * index / (count - 1), 0], abs=0.06)
    assert points[-1].tolist() == [plots.SIZE, plots.SIZE]
    assert len(points) <= 2 * plots.MAX_INTERVAL_COUNT + 2


@pytest.mark.parametrize("values", [[500], [500] * 400, [500, math.nan, 500]])
def test_line_plot_centers_a_constant(values):
    html = plots.format_line_plot(values, "")
    assert set(read_points(html)[:, 1]) == {plots.SIZE / 2}
    assert html.count(">500<") == 1


@pytest.mark.parametrize(("dimensions", "symbol_counts"), [(4, ()), (1, ()), (0, (16,)), (0, (500,)), (1, (3,))])
def test_one_hot_firing_fields_are_not_blank_and_name_existing_variables(monkeypatch, dimensions, symbol_counts):
    fields, format_field = [], firing_fields.format_field
    monkeypatch.setattr(firing_fields, "format_field", lambda *args: fields.append(args[0]) or format_field(*args))
    with nengo.Network():
        encoder = nengo_rl.OneHotEncoder(dimensions, symbol_counts=symbol_counts)
        view = gui.add_firing_field_view(encoder)
    view.output(0.05, np.zeros(encoder.input_size))
    assert [(field.min(), field.max()) for field in fields] == [(0, 1)] * 3
    assert len(set(re.findall(r"cell \d+", view.output._nengo_html_))) == 3
    assert ("and 1 (up)" in view.output._nengo_html_) == (encoder.input_size > 1)
    if symbol_counts and not dimensions:
        assert fields[0].shape == (1, *symbol_counts)


def test_settings_survive_as_literals():
    value = {"a": [math.inf, -math.inf, 0.1], 3: ((), (1,), None, True), "\u03b3": "')\n\\"}
    assert eval(gui_command.format_literal(value), {}) == value
    assert math.isnan(eval(gui_command.format_literal(math.nan), {}))


@pytest.fixture
def without_serving(monkeypatch):
    monkeypatch.setattr(gui_command, "run_server", lambda gui, _: gui.server.bindings[0].socket.close())


@mark_extra("nengo_gui")
@pytest.mark.usefixtures("without_serving")
def test_script_holds_the_configuration_file_and_the_flags(tmp_path):
    config, script = tmp_path / "config.toml", tmp_path / "model.py"
    config.write_text('env_id = "Pendulum-v1"\nneuron_count = 300\nmax_rate = 123.0\nenv_kwargs = {g = inf}')
    call_cli("gui", "--config", config, "--neuron-count", 200, "--script", script)
    config.unlink()
    model = runpy.run_path(script)["model"]
    assert (model.encoder.neuron_count, model.encoder.max_rate) == (200, 123)
    assert model.environment.env.unwrapped.g == math.inf


@mark_extra("nengo_gui")
@pytest.mark.usefixtures("without_serving")
def test_failed_start_leaves_no_file(tmp_path):
    directory = tmp_path / "scripts"
    directory.mkdir()
    arguments = ("gui", "CartPole-v1", "--neuron-count", 200, "--script", directory / "model.py")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "already in use" in get_cli_error(*arguments, "--port", listener.getsockname()[1])
    assert "from 0 to 65535" in get_cli_error(*arguments, "--port", 70_000)
    assert "Pass an environment id" in get_cli_error("gui")
    (layout := directory / "model.py.cfg").write_text("layout")
    assert "model.py.cfg exists" in get_cli_error(*arguments)
    assert (list(directory.iterdir()), layout.read_text()) == ([layout], "layout")
