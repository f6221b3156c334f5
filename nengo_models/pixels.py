"""Learning from pixels: the observation wrappers of each image encoder, and the regressor's data."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Annotated, Any, Literal

import gymnasium as gym
import nengo
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nengo_rl.backends.extras import require_extra
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.encoders.channels import compute_channels
from nengo_rl.envs.pixels import FRAME_COUNT, FRAME_SIZE, is_image_space, observe_frames
from nengo_rl.runtime.checkpoint import read_checkpoint
from nengo_rl.runtime.config import RunConfig
from nengo_rl.runtime.model import Preprocessor
from nengo_rl.settings import declare_setting

MAX_EPISODE_SAMPLES = 1000  # Keeps one endless episode from being the whole data set.
REGRESSOR: dict[str, Any] = {"image_encoder": "regressor"}
NEW_REGRESSOR = REGRESSOR | {"regressor_path": None}
COMBINATIONS = (
    "supported are actor-critic with image_encoder 'regressor', which can be spiking if dt equals step_duration, and "
    "art-critic with 'regressor', 'cnn', or 'ssp-layer' and encoder 'ssp' or 'grid'; none with compile_environment"
)


def import_images(name: str) -> Any:
    """Import a module of `encoders.images`, and TensorFlow with it, which reading the settings must not."""
    return import_module(f"nengo_rl.encoders.images.{name}")


def collect_samples(env: gym.Env, sample_count: int, seed: int, report_step: Callable[[], None]) -> Any:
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
    return import_images("regressor").Samples(frames, stacks, np.array(actions), np.array(states))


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


def declare_pixel_setting(description: str, requires: Mapping[str, Any] | None = None, **constraints: Any) -> Any:
    return declare_setting(description, defines_encoding=True, requires=requires, **constraints)


class PixelPipeline(Preprocessor):
    """Wraps environments for an image encoder, and owns the `StateRegressor`, if any, as `estimator`.

    A model's attribute `image_encoders` lists those that it supports; by default the regressor.
    """

    needs_images = True

    def __init__(
        self,
        config: RunConfig,
        env: gym.Env,
        arrays: Mapping[str, NDArray] | None,
        *,
        image_encoder: Annotated[
            Literal["regressor", "ssp-layer", "cnn"], declare_pixel_setting("The network that reads the images.")
        ] = "regressor",
        regressor_variant: Annotated[
            Literal["moments", "thesis"], declare_pixel_setting("Architecture of the regressor.", NEW_REGRESSOR)
        ] = "moments",
        regressor_path: Annotated[
            str | None,
            declare_pixel_setting("Run directory or checkpoint whose trained regressor is reused.", REGRESSOR),
        ] = None,
        regressor_samples: Annotated[
            int, declare_pixel_setting("Images that train the regressor.", NEW_REGRESSOR, ge=2, le=400_000)
        ] = 25_000,
        regressor_validation_samples: Annotated[
            int,
            declare_pixel_setting("Images, from other episodes, that validate it.", NEW_REGRESSOR, ge=2, le=100_000),
        ] = 5000,
        regressor_epochs: Annotated[
            int,
            declare_pixel_setting(
                "Passes over the training images, for the variant thesis.",
                NEW_REGRESSOR | {"regressor_variant": "thesis"},
                ge=1,
            ),
        ] = 3,
        spiking_regressor: Annotated[
            bool, declare_pixel_setting("Convert the regressor to spiking neurons.", REGRESSOR)
        ] = False,
        regressor_max_rate: Annotated[
            float,
            declare_pixel_setting(
                "Rate of the spiking regressor's most active neurons, in Hz.", {"spiking_regressor": True}, gt=0
            ),
        ] = 10_000.0,
    ) -> None:
        require_extra("cv2", "pixels")
        self._config, self._epochs = config, regressor_epochs
        self._max_rate = regressor_max_rate if spiking_regressor else None
        self._sample_counts = {
            "regressor_samples": regressor_samples,
            "regressor_validation_samples": regressor_validation_samples,
        }
        if image_encoder != "regressor":
            return
        regressor_type = import_images("regressor").StateRegressor
        if not arrays and regressor_path is not None:
            arrays = read_checkpoint(regressor_path).regressor
            if not arrays or not regressor_type.import_arrays(arrays).report:
                raise ValueError(f"regressor_path={regressor_path!r} has no trained regressor")
        sizes = (FRAME_COUNT - 1) * spaces.flatdim(env.action_space), measure_state_size(env)
        shape, seed = (FRAME_COUNT, FRAME_SIZE, FRAME_SIZE), derive_seed(config.seed, "regressor")
        self.estimator = (
            regressor_type.import_arrays(arrays) if arrays else regressor_type(regressor_variant, shape, *sizes, seed)
        )
        if (stored_sizes := (self.estimator.action_size, self.estimator.state_size)) != sizes:
            raise ValueError(
                f"The regressor has action and state sizes {stored_sizes}, but the environment has {sizes}"
            )
        self.needs_training = not self.estimator.report

    @classmethod
    def check_config(cls, config: RunConfig) -> None:
        is_supported = config.image_encoder in getattr(config.model_type, "image_encoders", ("regressor",))
        is_supported &= (config.image_encoder, getattr(config, "encoder", None)) != ("ssp-layer", "raw")
        if config.spiking_regressor:
            is_supported &= issubclass(config.model_type, nengo.Network) and config.dt in (None, config.step_duration)
        if not is_supported or config.compile_environment:
            given = config.select_values("model", "image_encoder", "spiking_regressor")
            raise ValueError(f"this combination cannot learn from pixels: {given}; {COMBINATIONS}")

    def wrap_environment(self, env: gym.Env) -> gym.Env:
        """Return `env`, observed as the image encoder's input or, for a Keras regressor, its output."""
        regressor, frames_env = self.estimator, observe_frames(env)

        def encode_frames(observation: Any) -> NDArray:
            if regressor is None:
                return compute_channels(observation["frames"])
            if self._max_rate:
                return import_images("spiking").flatten_inputs(regressor, observation)
            return regressor.estimate_state(observation)

        frames_space: Any = frames_env.observation_space
        example = {name: np.zeros(space.shape, space.dtype) for name, space in frames_space.items()}
        space = spaces.Box(-np.inf, np.inf, encode_frames(example).shape)
        return gym.wrappers.TransformObservation(frames_env, encode_frames, space)

    def create_network(self) -> nengo.Network | None:
        return import_images("spiking").SpikingRegressor(self.estimator, self._max_rate) if self._max_rate else None

    def train_estimator(self, env: Any, report_activity: Callable[[str], None]) -> None:
        # A copy, so that an aborted call leaves no partial training behind.
        regressor, seed = self.estimator.import_arrays(self.export_arrays()), self._config.seed
        training, validation = (
            collect_samples(env.env, count, derive_seed(seed, name), lambda: report_activity("Collecting images"))
            for name, count in self._sample_counts.items()
        )
        regressor.fit(training, validation, self._epochs, lambda: report_activity("Training the regressor"))
        if self._max_rate:
            regressor.report["spiking"] = import_images("spiking").score_spiking_regressor(
                regressor, validation, self._max_rate, self._config.step_duration
            )
        self.estimator, self.needs_training = regressor, False

    def export_arrays(self) -> Mapping[str, NDArray]:
        return self.estimator.export_arrays() if self.estimator else {}

    def create_summary(self) -> Mapping[str, Any]:
        return {"regressor": self.estimator.report} if self.estimator else {}
