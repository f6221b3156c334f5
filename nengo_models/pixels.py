"""Learning from pixels: the observation wrappers of each image encoder, and the regressor's data."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nengo_rl.backends.seeds import derive_seed
from nengo_rl.config import EncodingConfig
from nengo_rl.encoders.channels import compute_channels
from nengo_rl.encoders.images.regressor import Samples, StateRegressor
from nengo_rl.encoders.images.spiking import flatten_inputs, score_spiking_regressor
from nengo_rl.envs.pixels import FRAME_COUNT, FRAME_SIZE, is_image_space, observe_frames
from nengo_rl.runtime.checkpoint import read_checkpoint

MAX_EPISODE_SAMPLES = 1000  # Keeps one endless episode from being the whole data set.


class EncodedFrames(gym.wrappers.TransformObservation):
    """The outermost pixel wrapper. A spiking model finds its `regressor` here."""

    regressor: StateRegressor | None = None


def collect_samples(env: gym.Env, sample_count: int, seed: int, report_step: Callable[[], None]) -> Samples:
    """Run the random policy on new episodes of `observe_frames(...)`, and label each observation."""
    frames, stacks = (
        np.empty((sample_count, FRAME_SIZE, FRAME_SIZE), np.uint8),
        np.empty((sample_count, FRAME_COUNT), int),
    )
    actions, states, is_done, start = [], [], True, 0
    env.action_space.seed(seed)
    for index in range(sample_count):
        if is_done or index - start == MAX_EPISODE_SAMPLES:
            (observation, info), is_done, start = env.reset(seed=derive_seed(seed, index)), False, index
        else:
            observation, _, is_terminal, is_truncated, info = env.step(env.action_space.sample())
            is_done = is_terminal or is_truncated
        frames[index], stacks[index] = (
            observation["frames"][-1],
            np.arange(index - FRAME_COUNT + 1, index + 1).clip(start),
        )
        actions.append(observation["actions"])
        states.append(np.array(info["state"], np.float32).ravel())
        report_step()
    return Samples(frames, stacks, np.array(actions), np.array(states))


def measure_state_size(env: gym.Env) -> int:
    if not is_image_space(env.observation_space):
        return spaces.flatdim(env.observation_space)
    _, info = env.reset(seed=0)
    if "state" not in info:
        raise ValueError(
            "The regressor needs labels, which an environment with image observations must give as info['state']; "
            "model='art-critic' with image_encoder 'cnn' or 'ssp-layer' needs none"
        )
    return np.size(info["state"])


class PixelPipeline:
    """Wraps environments for the configuration's image encoder, and owns the regressor, if any.

    Args:
        env: The environment before wrapping.
        arrays: A stored regressor; by default that of `config.regressor_path`, or an untrained one.
    """

    def __init__(self, config: EncodingConfig, env: gym.Env, arrays: Mapping[str, NDArray] | None) -> None:
        self._config = config
        self.regressor: StateRegressor | None = None
        if config.image_encoder != "regressor":
            return
        if not arrays and config.regressor_path is not None:
            arrays = read_checkpoint(config.regressor_path).regressor
            if not arrays or not StateRegressor.import_arrays(arrays).report:
                raise ValueError(f"regressor_path={config.regressor_path!r} has no trained regressor")
        sizes = (FRAME_COUNT - 1) * spaces.flatdim(env.action_space), measure_state_size(env)
        if not arrays:
            seed = derive_seed(config.seed, "regressor")
            self.regressor = StateRegressor(
                config.regressor_variant, (FRAME_COUNT, FRAME_SIZE, FRAME_SIZE), *sizes, seed
            )
            return
        self.regressor = StateRegressor.import_arrays(arrays)
        if (stored_sizes := (self.regressor.action_size, self.regressor.state_size)) != sizes:
            raise ValueError(
                f"The regressor has action and state sizes {stored_sizes}, but the environment has {sizes}"
            )

    @property
    def needs_training(self) -> bool:
        return self.regressor is not None and not self.regressor.report

    def wrap_environment(self, env: gym.Env) -> gym.Env:
        """Return `env`, observed as the image encoder's input or, for a Keras regressor, its output."""
        regressor, frames_env = self.regressor, observe_frames(env)

        def encode_frames(observation: Any) -> NDArray:
            if regressor is None:
                return compute_channels(observation["frames"])
            return (
                flatten_inputs(regressor, observation)
                if self._config.spiking_regressor
                else regressor.estimate_state(observation)
            )

        frames_space: Any = frames_env.observation_space
        example = {name: np.zeros(space.shape, space.dtype) for name, space in frames_space.items()}
        wrapped = EncodedFrames(frames_env, encode_frames, spaces.Box(-np.inf, np.inf, encode_frames(example).shape))
        wrapped.regressor = regressor
        return wrapped

    def train_regressor(self, wrapped_env: Any, report_activity: Callable[[str], None]) -> None:
        """Collect data and fit the regressor. `report_activity` is called often, and can raise to abort."""
        config, env = self._config, wrapped_env.env
        # A copy, so that an aborted call leaves no partial training behind.
        regressor = StateRegressor.import_arrays(wrapped_env.regressor.export_arrays())
        training, validation = (
            collect_samples(env, count, derive_seed(config.seed, name), lambda: report_activity("Collecting images"))
            for name, count in config.select("regressor_samples", "regressor_validation_samples").items()
        )
        regressor.fit(training, validation, config.regressor_epochs, lambda: report_activity("Training the regressor"))
        if config.spiking_regressor:
            regressor.report["spiking"] = score_spiking_regressor(
                regressor, validation, config.regressor_max_rate, config.time_step
            )
        self.regressor = regressor
