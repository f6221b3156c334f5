"""Networks that turn an observation into the activity of a neural population."""

from nengo_rl.encoders.base import Encoder
from nengo_rl.encoders.direct import OneHotEncoder, RawEncoder
from nengo_rl.encoders.grid import GridCellEncoder
from nengo_rl.encoders.legendre import LegendreMemory
from nengo_rl.encoders.memory import ObservationMemory
from nengo_rl.encoders.ssp import SSPEncoder
from nengo_rl.settings import Component

ENCODERS = Component("nengo_rl.encoders", Encoder)

__all__ = [
    "ENCODERS",
    "Encoder",
    "GridCellEncoder",
    "LegendreMemory",
    "ObservationMemory",
    "OneHotEncoder",
    "RawEncoder",
    "SSPEncoder",
]
