"""Spiking reinforcement-learning models for Nengo. The names in __init__.pyi are imported on first use."""

import lazy_loader

from nengo_rl.envs.pong.registration import register_pong
from nengo_rl.envs.tasks.registration import register_tasks

register_pong()
register_tasks()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("import_nengo_dl")  # It imports TensorFlow.
