"""Spiking reinforcement-learning models for Nengo. Names are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nengo_rl.envs.pong.registration import register_pong

if TYPE_CHECKING:
    from nengo_rl.actor_critic import ActorCritic as ActorCritic
    from nengo_rl.agent import Agent as Agent
    from nengo_rl.backends import BatchSimulator as BatchSimulator
    from nengo_rl.backends import ExactLIF as ExactLIF
    from nengo_rl.backends import KernelNeuronType as KernelNeuronType
    from nengo_rl.backends import KernelProcess as KernelProcess
    from nengo_rl.backends import KernelRuleType as KernelRuleType
    from nengo_rl.backends import SimKernel as SimKernel
    from nengo_rl.backends import Simulator as Simulator
    from nengo_rl.backends.dl import import_nengo_dl as import_nengo_dl
    from nengo_rl.config import ActorCriticConfig as ActorCriticConfig
    from nengo_rl.config import STQNConfig as STQNConfig
    from nengo_rl.encoders import GridCellEncoder as GridCellEncoder
    from nengo_rl.encoders import OneHotEncoder as OneHotEncoder
    from nengo_rl.encoders import RawEncoder as RawEncoder
    from nengo_rl.encoders import SSPEncoder as SSPEncoder
    from nengo_rl.envs.network import GymnasiumNetwork as GymnasiumNetwork
    from nengo_rl.learning_rules import ReplayRule as ReplayRule
    from nengo_rl.learning_rules import SuccessorRule as SuccessorRule
    from nengo_rl.learning_rules import ThesisActorCritic as ThesisActorCritic
    from nengo_rl.learning_rules import TraceActorCritic as TraceActorCritic
    from nengo_rl.stqn import STQN as STQN
    from nengo_rl.stqn import PlaceCells as PlaceCells
    from nengo_rl.stqn import QSwitchEnsemble as QSwitchEnsemble
    from nengo_rl.stqn import ThetaPrecession as ThetaPrecession

register_pong()

_EXPORTS = {
    "actor_critic": ("ActorCritic",),
    "agent": ("Agent",),
    "backends": (
        "BatchSimulator",
        "ExactLIF",
        "KernelNeuronType",
        "KernelProcess",
        "KernelRuleType",
        "SimKernel",
        "Simulator",
    ),
    "backends.dl": ("import_nengo_dl",),
    "config": ("ActorCriticConfig", "STQNConfig"),
    "encoders": ("GridCellEncoder", "OneHotEncoder", "RawEncoder", "SSPEncoder"),
    "envs.network": ("GymnasiumNetwork",),
    "learning_rules": ("ThesisActorCritic", "TraceActorCritic", "ReplayRule", "SuccessorRule"),
    "stqn": ("STQN", "PlaceCells", "QSwitchEnsemble", "ThetaPrecession"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = [name for name in _MODULES if name != "import_nengo_dl"]  # That one imports TensorFlow.


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
