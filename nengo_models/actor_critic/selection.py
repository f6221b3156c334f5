"""The default encoder, which depends on the task's spaces and on the setting `memory`."""

from nengo_rl.actor_critic.plastic_encoder import PlasticEncoder
from nengo_rl.encoders import Encoder, GridCellEncoder
from nengo_rl.envs.spec import ControllerSpec
from nengo_rl.runtime.config import RunConfig

MAX_GRID_DIMENSIONS = 8


class AutomaticEncoder(Encoder):
    """The value "auto" of the setting `encoder`. `RunConfig.select_components` replaces it with one of its `parts`."""

    is_fixed = False
    parts = (GridCellEncoder, PlasticEncoder)

    @staticmethod
    def list_candidates(spec: ControllerSpec, config: RunConfig) -> tuple[type[Encoder], ...]:
        """Prefer the plastic encoder with memory, and for continuous actions with many continuous variables."""
        is_plastic_preferred = config.memory or (not spec.action_counts and spec.dimensions > MAX_GRID_DIMENSIONS)
        return (PlasticEncoder, GridCellEncoder) if is_plastic_preferred else (GridCellEncoder,)
