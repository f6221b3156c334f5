"""Kernels, neuron types and the simulators that run them."""

from nengo_rl.backends.batch import BatchSimulator
from nengo_rl.backends.kernel import SimKernel
from nengo_rl.backends.kernel_types import KernelNeuronType, KernelProcess, KernelRuleType
from nengo_rl.backends.neurons import ExactLIF
from nengo_rl.backends.simulator import Simulator

__all__ = [
    "BatchSimulator",
    "ExactLIF",
    "KernelNeuronType",
    "KernelProcess",
    "KernelRuleType",
    "SimKernel",
    "Simulator",
]
