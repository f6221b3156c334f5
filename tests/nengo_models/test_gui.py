import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import nengo
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import nengo_rl
from nengo_rl import Agent, gui

from helpers import COMMAND, PONG, ROOT, mark_extra

CHROMIUM = shutil.which("chromium")
needs_browser = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="chromium is not on PATH")
VIEWS = "[...document.querySelectorAll('.htmlview')].map(view => view.innerHTML)"
SCENE = VIEWS + ".find(html => /step \\d|opponent/.test(html))"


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
            page, errors = browser.new_page(viewport={"width": 1600, "height": 900}), []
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


@mark_extra("nengo_gui")
@needs_browser
@pytest.mark.parametrize("arguments", [["CartPole-v1"], [PONG, "--model", "stqn"]], ids=["actor-critic", "stqn"])
def test_play_advances_time_and_changes_the_scene(tmp_path, arguments):
    with open_page(COMMAND, "gui", "--no-browser", *arguments, directory=tmp_path) as page:
        play_until(page, 1)
        time, scene = page.evaluate(f"[sim.time, {SCENE}]")
        page.wait_for_function(f"scene => sim.time > {time + 5} && {SCENE} != scene", arg=scene)
        assert page.locator(".htmlview > svg").count() == page.locator(".htmlview").count() >= 5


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
        page.click("#reset_button")
        page.wait_for_function("sim.time == 0")
        play_until(page, 0)
        assert int(re.search(r"step ([\d,]+)", page.evaluate(SCENE))[1].replace(",", "")) < 1000


@mark_extra("nengo_gui")
@needs_browser
def test_copied_script_opens_with_the_nengo_command(tmp_path):
    for path in (ROOT / "nengo_models/gui/scripts").glob("actor_critic_gui.py*"):
        shutil.copy(path, tmp_path)
    with open_page(
        Path(COMMAND).with_name("nengo"), "--no-browser", "--port", 0, "actor_critic_gui.py", directory=tmp_path
    ) as page:
        play_until(page, 5)
        assert "CartPole-v1" in page.evaluate(SCENE)


@pytest.mark.parametrize(("switch", "scale"), [(0, 1), (1, 0), (1, 0.5)])
def test_sliders_set_the_learning_scale(switch, scale):
    with gui.create_model("CartPole-v1", neuron_count=200) as model:
        switch_node, scale_node, _ = gui.add_controls(model.actor_critic.learning_scale, 1e9)
        switch_node.output, scale_node.output = switch, scale
        probes = nengo.Probe(model.actor_critic.learning_scale), nengo.Probe(model.actor_critic.connection, "weights")
    with nengo_rl.Simulator(model, dt=0.05, progress_bar=False) as simulator:
        simulator.run_steps(10)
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
