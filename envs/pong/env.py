"""Pong as a Gymnasium environment."""

import math
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nengo_rl.envs.pong import physics
from nengo_rl.envs.pong.physics import AGENT_X, BALL_SPEED, TABLE_SIZE, Physics

NOISE_BLOCK_FRAMES = 512
WALL_COLOR, OPPONENT_COLOR, AGENT_COLOR, BALL_COLOR = (130, 140, 150), (230, 140, 70), (90, 200, 120), (255, 255, 255)
BACKGROUND_COLOR = (20, 26, 36)


def create_observation_space() -> spaces.Box:
    low = np.array([physics.OPPONENT_X, 0, -BALL_SPEED, -BALL_SPEED, 0], np.float32)
    return spaces.Box(low, np.array([AGENT_X, TABLE_SIZE, BALL_SPEED, BALL_SPEED, TABLE_SIZE], np.float32))


class NoiseTable(dict[int, list[float]]):
    """The random numbers of each frame, drawn in blocks when a frame is first looked up."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._frame_count = rng, 0

    def __missing__(self, frame: int) -> list[float]:
        normal = self._rng.standard_normal((NOISE_BLOCK_FRAMES, physics.NORMAL_COUNT))
        uniform = self._rng.uniform(-1, 1, (NOISE_BLOCK_FRAMES, physics.UNIFORM_COUNT))
        self.update(enumerate(np.hstack([normal, uniform]).tolist(), self._frame_count))
        self._frame_count += NOISE_BLOCK_FRAMES
        return self[frame]


class PongEnv(gym.Env):
    """One game to 21 points against an opponent that foresees each flight. See docs/pong.md.

    The observation is [ball x, ball y, x velocity, y velocity, paddle y]; the actions are up,
    stay and down; the reward is 1 for a point won and -1 for a point lost.

    Args:
        bounce_noise: Half the range of the angle noise at each bounce, in degrees.
        opponent_noise: Standard deviation of the opponent's target, in pixels.
    """

    metadata: dict[str, Any] = {"render_modes": ["human", "rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(
        self, bounce_noise: float = 10.0, opponent_noise: float = 16.0, render_mode: str | None = None
    ) -> None:
        if not (0 <= bounce_noise < math.inf and 0 <= opponent_noise < math.inf):
            raise ValueError(
                f"bounce_noise and opponent_noise must be finite and >= 0, got {bounce_noise} and {opponent_noise}"
            )
        self.bounce_noise, self.opponent_noise, self.render_mode = bounce_noise, opponent_noise, render_mode
        self.observation_space, self.action_space = create_observation_space(), spaces.Discrete(3)
        self._window: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        super().reset(seed=seed)
        self.noise = NoiseTable(self.np_random)
        self._physics = Physics(physics.PYTHON_NUMERICS, self.noise.__getitem__, self.bounce_noise, self.opponent_noise)
        # Each flight is computed at its launch and again frame by frame; the cache serves the second.
        self._physics.advance_flight = lru_cache(NOISE_BLOCK_FRAMES)(self._physics.advance_flight)  # type: ignore[method-assign]
        self.game = self._physics.start_game()
        self._hit_count = self._serve_frame = 0
        self._rally_lengths: tuple[int, ...] = ()
        return self._report_frame()

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2):
            raise ValueError(f"action must be 0 (up), 1 (stay) or 2 (down), got {action!r}")
        flight = self.game.flight
        self.game, reward = self._physics.advance_game(self.game, int(action))
        del self.noise[flight.frame]
        if reward:
            self._rally_lengths += (flight.frame - self._serve_frame,)
            self._serve_frame = flight.frame
        elif flight.x >= AGENT_X:
            self._hit_count += 1
        observation, info = self._report_frame()
        return observation, float(reward), physics.is_game_over(self.game), False, info

    def _report_frame(self) -> tuple[NDArray, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        info = {"hits": self._hit_count, "misses": self.game.opponent_points, "rally_lengths": self._rally_lengths}
        return np.array(physics.get_observation(self.game), np.float32), info

    def get_rectangles(self) -> list[tuple[float, float, float, float, tuple[int, int, int]]]:
        """Return (center x, center y, half width, half height, color) of each object."""
        game = self.game
        return [
            *((x, y, 2, physics.WALL_HALF_LENGTH, WALL_COLOR) for x, y in self._physics.get_walls(game.flight)),
            (physics.OPPONENT_X - 4, game.opponent_y, 2, physics.PADDLE_HALF_HEIGHT, OPPONENT_COLOR),
            (AGENT_X + 4, game.agent_y, 2, physics.PADDLE_HALF_HEIGHT, AGENT_COLOR),
            (game.flight.x, game.flight.y, 2, 2, BALL_COLOR),
        ]

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        image = np.full((int(TABLE_SIZE), int(TABLE_SIZE), 3), BACKGROUND_COLOR, np.uint8)
        for point in range(self.game.opponent_points):
            image[4:8, 150 - 6 * point : 154 - 6 * point] = OPPONENT_COLOR
        for point in range(self.game.agent_points):
            image[4:8, 166 + 6 * point : 170 + 6 * point] = AGENT_COLOR
        for x, y, half_width, half_height, color in self.get_rectangles():
            top, bottom = (max(0, round(TABLE_SIZE - y + offset)) for offset in (-half_height, half_height))
            image[top:bottom, round(x - half_width) : round(x + half_width)] = color
        if self.render_mode == "rgb_array":
            return image
        import pygame

        if self._window is None:
            self._window, self._clock = pygame.display.set_mode(image.shape[:2]), pygame.time.Clock()
        pygame.surfarray.blit_array(self._window, image.swapaxes(0, 1))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self._window is not None:
            import pygame

            pygame.display.quit()
            self._window = None
