"""STQN as a controller."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from nengo.builder import Model, Signal
from numpy.typing import NDArray

from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.spec import ControllerSpec
from nengo_rl.hippocampus.populations import THETA_PERIOD
from nengo_rl.runtime.config import create_config_type
from nengo_rl.runtime.controller import Controller
from nengo_rl.stqn.measures import TOTAL_NAMES, summarize_measures
from nengo_rl.stqn.network import STQN


class STQNController(Controller):
    """`STQN`, as the attribute `stqn`. Its spikes are random in every mode."""

    parts = (STQN,)
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {
            "grid_size": 24,
            "heading_count": 1,
            "update_distance": 24.0,
            "current_distance": 32.0,
            "successor_discount": 0.9,
            "inverse_temperature": 32.0,
            "replay_length": 20,
            "max_spike_count": 96,
        },
        "spiking": {
            "precession": "emergent",
            "pfc_neurons": "lif",
            "grid_size": 24,
            "heading_count": 1,
            "phase_count": 6,
            "current_distance": 44.0,
            "successor_rate": 0.0,
            "phase_decay": 0.3,
            "inverse_temperature": 14.0,
            "replay_rate": 1.7,
            "replay_decay": 0.92,
            "max_spike_count": 40,
        },
    }
    run_defaults: ClassVar[Mapping[str, Any]] = {"max_steps": 2_000_000, "step_duration": THETA_PERIOD}
    follows_transitions = True
    gui_script, has_learning_slider = "stqn_gui.py", True
    image_encoders = ()
    summarize_metrics = staticmethod(summarize_measures)

    def __init__(self, spec: ControllerSpec, seed: int, **settings: Any) -> None:
        super().__init__(spec, seed)
        with self:
            self.stqn = STQN(self, settings, seed=derive_seed(seed, "stqn"))

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        return self.stqn.get_state_signals(model)

    def compute_metrics(self, model: Model, read_signal: Callable[[Signal], NDArray]) -> Mapping[str, float]:
        totals = read_signal(model.sig[self.stqn.measures.output]["totals"])
        return dict(zip(TOTAL_NAMES, totals.tolist(), strict=True))


STQNConfig = create_config_type(STQNController, ())
