"""Recording of an episode as a video."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v2 as imageio

from nengo_rl.envs.layers import freeze_statistics
from nengo_rl.runtime.agent import Agent


class FirstEpisodeRecorder(gym.Wrapper):
    """Streams the frames of the first episode to an imageio writer."""

    def __init__(self, env: gym.Env, writer: Any) -> None:
        super().__init__(env)
        self._writer, self._reset_count = writer, 0

    def reset(self, **kwargs: Any) -> Any:
        self._reset_count += 1
        return self._record_frame(super().reset(**kwargs))

    def step(self, action: Any) -> Any:
        return self._record_frame(super().step(action))

    def _record_frame(self, result: Any) -> Any:
        if self._reset_count == 1:
            self._writer.append_data(self.render())
        return result


def create_recorded_environment(agent: Agent, path: Path, stack: ExitStack) -> gym.Env:
    if path.suffix != ".mp4" or not path.parent.is_dir():
        raise ValueError(f"--video must be an .mp4 file in an existing directory, got {path}")
    if "rgb_array" not in agent.env.metadata.get("render_modes", ()):
        raise ValueError(f"--video needs the render mode 'rgb_array', which {agent.config.env_id} does not have")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Rendering needs no display.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")  # Avoids fork, which JAX warns about.
    env = stack.enter_context(agent.create_environment(render_mode="rgb_array"))
    freeze_statistics(env)
    writer = imageio.get_writer(path, fps=env.metadata.get("render_fps", 30), macro_block_size=2)
    return FirstEpisodeRecorder(env, stack.enter_context(writer))
