"""The base class of every Nengo model that an `Agent` can run."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import nengo
from nengo.builder import Model as BuiltModel
from nengo.builder import Signal
from numpy.typing import NDArray

from nengo_rl.backends.seeds import derive_seed
from nengo_rl.envs.driver import FEEDBACK_SIZE
from nengo_rl.envs.spec import ControllerSpec
from nengo_rl.runtime.model import Model


class Controller(nengo.Network, Model):
    """A Nengo network with standard ports. The keyword parameters of a subclass are its settings.

    The weights of every connection with a learning rule last across episodes, are saved, and are
    frozen in evaluation. All other state is reset before each episode.

    Args:
        spec: The `ControllerSpec` of the task.
        seed: The run's seed, from which the network's derives. So must anything else that is random.

    Attributes:
        observation: Input: `spec.dimensions` continuous values, then one index per discrete variable.
        feedback: Input: [reward, is_terminal, is_transition]. `is_terminal` is 0 on truncation;
            `is_transition` is 0 on the first observation of an episode.
        action_mask: Input, for discrete actions only: 1 for each allowed value of each variable,
            from `info["action_mask"]`; all 0 if the environment gives none.
        action: Output, read at the end of each environment step: the index of each discrete action,
            or continuous actions in [-1, 1]. Connect to it with `synapse=None` for indices.
        is_observation_centered: If true, subtract the run's first observation in double
            precision, so that a large offset costs no precision.
        follows_transitions: Class attribute: while `is_transition` is 0, the network clears its
            traces and does not learn. It can then run in a batch, and is faster on NengoDL.
        gui_script: Class attribute: the script in `nengo_rl.gui.scripts` that shows the network's
            subnetworks; None for the generic one.
        has_learning_slider: Class attribute: that script can switch learning off. Otherwise the GUI
            freezes a trained model.
    """

    is_observation_centered = False
    follows_transitions: ClassVar[bool] = False
    gui_script: ClassVar[str | None] = None
    has_learning_slider: ClassVar[bool] = False

    def __init__(self, spec: ControllerSpec, seed: int) -> None:
        super().__init__(type(self).__name__, derive_seed(seed, "controller"))
        self.spec = spec
        with self:
            self.observation = nengo.Node(size_in=spec.observation_size, label="observation")
            self.feedback = nengo.Node(size_in=FEEDBACK_SIZE, label="feedback")
            self.action = nengo.Node(size_in=spec.action_size, label="action")
            if spec.action_counts:
                self.action_mask = nengo.Node(size_in=sum(spec.action_counts), label="action mask")

    def get_state_signals(self, model: BuiltModel) -> dict[str, Signal]:
        """Return signals by checkpoint key, to rename learned state or to add to what is found."""
        return {}

    def compute_metrics(self, model: BuiltModel, read_signal: Callable[[Signal], NDArray]) -> Mapping[str, float]:
        """Return measurements of the episode that has just ended, which become columns of the history."""
        return {}
