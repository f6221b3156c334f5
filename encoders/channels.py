"""The input channels of the image encoders."""

import numpy as np
from numpy.typing import NDArray


def compute_channels(frames: NDArray, background: float | None = None) -> NDArray:
    """Turn uint8 frames (..., time, height, width) into differences (..., height, width, channel).

    Values are in [-1, 1]. With the gray level `background`, the last channel is the newest frame
    minus it, which shows objects that do not move.
    """
    pixels = frames.astype(np.float32)
    channels = np.diff(pixels, axis=-3)
    if background is not None:
        channels = np.concatenate([channels, pixels[..., -1:, :, :] - np.float32(background)], axis=-3)
    return np.moveaxis(channels, -3, -1) / np.float32(255)
