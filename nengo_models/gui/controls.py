"""The Nodes behind the sliders."""

import time

import nengo
from numpy.typing import NDArray

from nengo_rl.gui.page import get_trained_state

MAX_LAG = 0.1  # Seconds of delay that faster steps make up for.


def add_speed_control(steps_per_second: float) -> nengo.Node:
    deadline = 0.0

    def limit_speed(t: float, x: NDArray) -> None:
        nonlocal deadline
        now = time.monotonic()
        deadline = max(deadline, now - MAX_LAG) + 1 / max(float(x[0]), 1)
        time.sleep(max(0, deadline - now))

    speed = nengo.Node(steps_per_second, label="Steps/s")
    nengo.Connection(speed, nengo.Node(limit_speed, size_in=1, size_out=0, label="speed limit"), synapse=None)
    return speed


def compute_learning_scale(t: float, x: NDArray) -> float:
    return max(x[1], 0.0) if x[0] >= 0.5 else 0.0


def add_learning_controls(learning_scale: nengo.Node) -> tuple[nengo.Node, nengo.Node]:
    switch = nengo.Node(float(not any(map(get_trained_state, nengo.Network.context))), label="Learning")
    rate_scale = nengo.Node(1.0, label="Rate scale")
    product = nengo.Node(compute_learning_scale, size_in=2, size_out=1, label="learning scale")
    learning_scale.size_out, learning_scale.output = None, None
    learning_scale.size_in = learning_scale.size_out = 1
    for pre, post in ((switch, product[0]), (rate_scale, product[1]), (product, learning_scale)):
        nengo.Connection(pre, post, synapse=None)
    return switch, rate_scale


def add_controls(learning_scale: nengo.Node | None = None, steps_per_second: float = 300) -> tuple[nengo.Node, ...]:
    """Add and return Nodes for three sliders: learning on or off, its rate, and the speed.

    Learning starts off in a model that was loaded from a checkpoint.

    Args:
        learning_scale: That Node of an `ActorCritic` or `STQN`; it becomes a pass-through. Without
            it, the tuple holds only the Node of the speed.
        steps_per_second: Initial limit on simulator steps per second of real time.
    """
    learning_controls = () if learning_scale is None else add_learning_controls(learning_scale)
    return *learning_controls, add_speed_control(steps_per_second)
