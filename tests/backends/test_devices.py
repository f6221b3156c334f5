import sys

import pytest

from helpers import mark_extra, run_process

pytestmark = mark_extra("jax_cuda13_plugin")

CPU_SCRIPT = """
import sys, jax, nengo_rl
from nengo_rl.backends.internals.jax_api import has_nvidia_gpu
{statement}
assert not [name for name in sys.modules if name.startswith("jax_plugins.")]
assert jax.config.jax_platforms is None
try:
    nengo_rl.Agent("CartPole-v1", neuron_count=50, device="gpu").train(5)
except ValueError as error:
    assert "device='gpu' is not available" in str(error) and not has_nvidia_gpu()
else:
    assert has_nvidia_gpu()
"""
FORK_SCRIPT = """
import multiprocessing, nengo, nengo_rl
agents = [nengo_rl.Agent("CartPole-v1", neuron_count=50, backend=backend) for backend in ("jax", "nengo")]
agents[0].train(5)

def print_errors():
    for function in (agents[0].train, agents[0].evaluate, agents[1].train, lambda _: nengo_rl.Simulator(None)):
        try:
            function(5)
        except RuntimeError as error:
            print(error, flush=True)

process = multiprocessing.get_context("fork").Process(target=print_errors)
process.start()
process.join(60)
process.kill()
"""


@pytest.mark.parametrize(
    "statement",
    [
        "nengo_rl.Agent('CartPole-v1', neuron_count=50, compile_environment=True).train(5)",
        "nengo_rl.Agent('CartPole-v1', neuron_count=50, backend='nengo').train(5)",
        "nengo_rl.backends.KernelProcess(lambda x: {'output': x}, 1, 1).evaluate([[1]])",
    ],
)
def test_cpu_run_does_not_load_cuda(monkeypatch, statement):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    result = run_process(sys.executable, "-c", CPU_SCRIPT.format(statement=statement))
    assert result.returncode == 0, result.stderr


def test_own_jax_code_and_configuration_keep_working(monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    script = """
import jax, nengo
from nengo_rl import Simulator
jax.config.update("jax_num_cpu_devices", 3)
assert jax.numpy.ones(2).sum() == 2
with Simulator(nengo.Network(), progress_bar=False) as simulator:
    simulator.run_steps(2)
assert len(jax.devices("cpu")) == 3
"""
    result = run_process(sys.executable, "-c", script)
    assert result.returncode == 0, result.stderr


def test_forked_child_gets_an_error_that_names_spawn():
    assert run_process(sys.executable, "-c", FORK_SCRIPT).stdout.count("get_context('spawn')") == 4
