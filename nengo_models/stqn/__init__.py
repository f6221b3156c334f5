"""The spacetime Q-network (STQN) of Yang, Lee and Lee. See docs/stqn.md."""

from nengo_rl.stqn.network import STQN
from nengo_rl.stqn.place_cells import PlaceCells
from nengo_rl.stqn.q_switch import QSwitchEnsemble
from nengo_rl.stqn.theta import ThetaPrecession

__all__ = ["STQN", "PlaceCells", "QSwitchEnsemble", "ThetaPrecession"]
