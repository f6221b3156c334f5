"""Keras models that encode images. Importing this package imports TensorFlow."""

from nengo_rl.encoders.images.layers import GridCellLayer, SSPLayer
from nengo_rl.encoders.images.regressor import StateRegressor
from nengo_rl.encoders.images.spiking import SpikingRegressor

__all__ = ["GridCellLayer", "SSPLayer", "SpikingRegressor", "StateRegressor"]
