"""Art-Critic's inputs: the observation itself, or the semantic pointer of a Nengo encoder."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.devices import get_device
from nengo_rl.backends.kernel import Arrays
from nengo_rl.encoders import GridCellEncoder, SSPEncoder
from nengo_rl.encoders.phases import PhaseEncoder, compute_phases, compute_pointer
from nengo_rl.encoders.scaling import PERSISTENT_STATE, standardize_observation
from nengo_rl.envs.observations import ObservationAdapter

# The grid code has 100 modules.
ENCODERS: dict[str, Callable[..., PhaseEncoder]] = {
    "ssp": SSPEncoder,
    "grid": partial(GridCellEncoder, neuron_count=100, cells_per_module=1),
}


def get_code_options(name: str, dimensions: int) -> dict[str, Any]:
    """Return the baseline's code parameters, which do not follow the spiking model's defaults."""
    ratio = max(dimensions, 1) / 4
    options = {"length_scale": 2.5 * min(ratio, ratio**0.5), "scale_range": 5.0}
    return options | ({"input_fraction": 1.0} if name == "grid" else {})


@jax.jit(static_argnames="size")
def encode_pointer(x: jax.Array, state: Arrays, constants: Any, size: int) -> tuple[jax.Array, Arrays]:
    scaler_constants, phase_constants = constants
    dimensions = state["mean"].size
    state = standardize_observation(x[:dimensions], **state, **scaler_constants)
    phases = compute_phases(x.at[:dimensions].set(state.pop("output")), **phase_constants)["output"]
    return compute_pointer(phases, size)["output"], state


class FeatureEncoder:
    """Runs the scaling and pointer kernels of the "ssp" or "grid" encoder, without its neurons."""

    def __init__(self, name: str, observations: ObservationAdapter, seed: int, is_calibrating: bool) -> None:
        self.size = observations.size
        self._state: dict[str, Any] = {}
        if name != "raw":
            encoder = ENCODERS[name](
                observations.dimensions,
                symbol_counts=observations.symbol_counts,
                seed=seed,
                **get_code_options(name, observations.dimensions),
            )
            self.size = encoder.pointer.size_out
            scaler_constants = encoder.scaler.constants | {"is_training": float(is_calibrating)}
            self._state, self._constants = jax.device_put(
                (encoder.scaler.state, (scaler_constants, encoder.phases.output.constants)), get_device("cpu")
            )

    def start_episode(self) -> None:
        if self._state:
            self._state["previous"] = np.zeros(self._state["previous"].shape, np.float32)

    def encode(self, observation: list[float]) -> NDArray:
        vector = np.array(observation, np.float32)
        if not self._state:
            return vector
        pointer, self._state = encode_pointer(vector, self._state, self._constants, self.size)
        return np.asarray(pointer)

    def get_state(self) -> dict[str, NDArray]:
        return {f"observation_{name}": np.asarray(self._state[name]) for name in PERSISTENT_STATE if self._state}

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        self._state |= {name: state[f"observation_{name}"] for name in PERSISTENT_STATE if self._state}
