"""Each test fails if a library changes a private or experimental API that nengo_rl.backends.internals uses."""

import re
import threading

import jax
import jax.numpy as jnp
import nengo
import numpy as np

from nengo_rl.backends.devices import get_device
from nengo_rl.backends.internals import jax_api, nengo_api, xla_api

from helpers import ROOT

CPU = get_device("cpu")


def test_only_the_internals_import_private_modules():
    pattern = re.compile(r"\b(jax\._src|jax\.experimental|jax\.extend|jax\.interpreters|jaxlib)\b")
    directories = ("backends", "benchmarks", "encoders", "envs", "learning_rules", "nengo_models")
    paths = [path for name in directories for path in (ROOT / name).rglob("*.py") if pattern.search(path.read_text())]
    assert {path.parent.name for path in paths} == {"internals"}


def test_jax_executable_takes_doubles_and_calls_back_with_buffers_on_the_calling_thread():
    threads, offsets = [], np.arange(100.0)

    def add_count(context, count, values, next_count, result):
        threads.append(threading.current_thread())
        result.__array__()[...] = values.__array__() + count.__array__()
        next_count.__array__()[...] += 1

    def run_callback(count, values):
        return jax_api.call_with_buffers(add_count, [count], [values + offsets], values)

    arguments = [jax_api.put_array(array, CPU) for array in (np.array(2, np.int32), np.full(100, 0.1))]
    with jax_api.use_precision("float64"):
        lowered = jax.jit(run_callback).lower(*arguments)
    count, result = jax_api.Executable(lowered, CPU, {})(arguments)
    assert np.asarray(count) == 3
    np.testing.assert_array_equal(np.asarray(result), 0.1 + offsets + 2)
    assert threads == [threading.current_thread()]
    assert jax_api.is_initialized()


def test_xla_accepts_the_options_and_keeps_a_unit():
    values = jax_api.put_array(np.zeros(3, np.float32), CPU)
    lowered = jax.jit(xla_api.compile_as_unit(jnp.cos)).lower(values)
    executable = jax_api.Executable(lowered, CPU, xla_api.CPU_OPTIONS)
    assert np.asarray(executable([values])[0]).tolist() == [1, 1, 1]
    assert 'xla_cpu_small_call="true"' in executable.loaded.hlo_modules()[0].to_string()


def test_xla_computes_the_results_of_a_fusion_in_one_loop_although_one_is_unused():
    def select_results(x):
        return jax_api.call_fused(lambda x: (jnp.where(x > 1, x, 0), x * x, x + 1), x)[:2]

    values = jax_api.put_array(np.arange(4, dtype=np.float32), CPU)
    lowered = jax.jit(select_results).lower(values)
    executable = jax_api.Executable(lowered, CPU, xla_api.get_cpu_options(lowered, "float64"))
    assert [np.asarray(result).tolist() for result in executable([values])] == [[0, 0, 2, 3], [0, 1, 4, 9]]
    assert executable.loaded.hlo_modules()[0].to_string().count(" fusion(") == 1


def test_nengo_parameters_and_filter_coefficients():
    assert nengo_api.get_parameter_values(nengo.LIF(tau_rc=0.5))["tau_rc"] == 0.5
    A, B, C, D = nengo_api.get_state_space(nengo.Lowpass(0.01), 0.001)
    np.testing.assert_allclose([A.item(), (C * B).item(), D.item()], [np.exp(-0.1), 1 - np.exp(-0.1), 0], atol=1e-12)
    np.testing.assert_allclose(nengo_api.get_triangle_taps(nengo.Triangle(0.002), 0.001), [3 / 6, 1 / 6])


def test_nengo_step_functions_and_clock():
    with nengo.Simulator(nengo.Network(), progress_bar=False) as simulator:
        (advance_time,) = nengo_api.get_step_functions(simulator)
        advance_time()
        nengo_api.update_clock(simulator)
        assert simulator.n_steps == 1
