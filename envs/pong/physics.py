"""The rules of Pong, written once for Python floats and for JAX arrays.

Units are pixels, frames and radians; y increases upward. Control flow and mathematical functions
come from a `Numerics` object. Random numbers are a function of the frame number, so that a flight
can be simulated at its launch and then repeats exactly.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

TABLE_SIZE, CENTER = 320.0, 160.0
OPPONENT_X, AGENT_X = 16.0, 304.0
PADDLE_SPEED, PADDLE_HALF_HEIGHT, HIT_DISTANCE = 4.0, 9.0, 11.0
BALL_SPEED, MIN_LAUNCH_ANGLE, MAX_ANGLE = 6.0, math.radians(35), math.radians(60)
OSCILLATING_X, STATIC_X, BROWNIAN_X, WALL_HALF_LENGTH = 120.0, 160.0, 200.0, 16.0
OSCILLATION_AMPLITUDE, OSCILLATION_PERIOD, BROWNIAN_STEP = 100.0, 240.0, 2.0
SERVE_MARGIN, WINNING_POINTS = 40.0, 21
UP, STAY, DOWN = range(3)

# Indices of a frame's random numbers: two standard normal, then four uniform in [-1, 1].
WALL_NOISE, OPPONENT_NOISE, BOUNCE_NOISE, SERVE_HEIGHT, SERVE_OFFSET, WALL_PHASE = range(6)
NORMAL_COUNT, UNIFORM_COUNT = 2, 4


class Numerics(NamedTuple):
    """The operations that differ between Python and JAX; `cond` and `while_loop` are as in lax."""

    sin: Callable[..., Any]
    cos: Callable[..., Any]
    clip: Callable[..., Any]
    where: Callable[..., Any]
    cond: Callable[..., Any]
    while_loop: Callable[..., Any]


def run_while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], value: Any) -> Any:
    while condition(value):
        value = body(value)
    return value


PYTHON_NUMERICS = Numerics(
    math.sin,
    math.cos,
    lambda value, low, high: low if value < low else high if value > high else value,
    lambda condition, first, second: first if condition else second,
    lambda condition, first, second, *operands: first(*operands) if condition else second(*operands),
    run_while_loop,
)


class Flight(NamedTuple):
    """The ball and the walls. `direction` is 1 toward the agent and -1 toward the opponent."""

    frame: Any
    x: Any
    y: Any
    angle: Any
    direction: Any
    brownian_y: Any
    wall_phase: Any


class Game(NamedTuple):
    """`arrival_y` is the height at which the flight ends, at the agent's plane if `is_incoming`."""

    flight: Flight
    arrival_y: Any
    is_incoming: Any
    agent_y: Any
    opponent_y: Any
    agent_points: Any
    opponent_points: Any
    velocity_x: Any
    velocity_y: Any


def select_action(paddle_y: Any, target_y: Any) -> Any:
    """Return the action that moves a paddle toward `target_y`: STAY within 2 pixels of it."""
    return STAY + (paddle_y - target_y > PADDLE_SPEED / 2) - (target_y - paddle_y > PADDLE_SPEED / 2)


def get_observation(game: Game) -> tuple[Any, ...]:
    return game.flight.x, game.flight.y, game.velocity_x, game.velocity_y, game.agent_y


def is_game_over(game: Game) -> Any:
    return (game.agent_points >= WINNING_POINTS) | (game.opponent_points >= WINNING_POINTS)


class Physics:
    """The transition function of one task.

    Args:
        get_noise: Returns the six random numbers of a frame.
        bounce_noise: Half the range of the angle noise at each bounce, in degrees.
        opponent_noise: Standard deviation of the opponent's target, in pixels.
    """

    def __init__(
        self, numerics: Numerics, get_noise: Callable[[Any], Any], bounce_noise: Any, opponent_noise: Any
    ) -> None:
        self._sin, self._cos, self._clip, self._where, self._cond, self._while_loop = numerics
        self._get_noise = get_noise
        self._bounce_noise, self._opponent_noise = bounce_noise * (math.pi / 180), opponent_noise

    def get_walls(self, flight: Flight) -> tuple[tuple[float, Any], ...]:
        """Return the center of each wall."""
        angle = math.tau * (flight.frame % OSCILLATION_PERIOD + flight.wall_phase) / OSCILLATION_PERIOD
        oscillating_y = CENTER + OSCILLATION_AMPLITUDE * self._sin(angle)
        return (OSCILLATING_X, oscillating_y), (STATIC_X, CENTER), (BROWNIAN_X, flight.brownian_y)

    def advance_flight(self, flight: Flight) -> Flight:
        frame, x, y, angle, direction, brownian_y, wall_phase = flight
        brownian_y += BROWNIAN_STEP * self._get_noise(frame + 1)[WALL_NOISE]
        brownian_y = self._clip(brownian_y, WALL_HALF_LENGTH, TABLE_SIZE - WALL_HALF_LENGTH)
        next_x = self._clip(x + direction * BALL_SPEED * self._cos(angle), OPPONENT_X, AGENT_X)
        y += BALL_SPEED * self._sin(angle)
        may_bounce = (
            (abs(y - CENTER) > CENTER)
            | ((x - OSCILLATING_X) * (next_x - OSCILLATING_X) < 0)
            | ((x - STATIC_X) * (next_x - STATIC_X) < 0)
            | ((x - BROWNIAN_X) * (next_x - BROWNIAN_X) < 0)
        )
        moved = Flight(frame + 1, next_x, y, angle, direction, brownian_y, wall_phase)
        return self._cond(may_bounce, self._reflect_ball, lambda moved, _: moved, moved, x)

    def _reflect_ball(self, moved: Flight, previous_x: Any) -> Flight:
        where, x, direction = self._where, moved.x, moved.direction
        has_bounced = abs(moved.y - CENTER) > CENTER
        y = where(has_bounced, TABLE_SIZE - abs(TABLE_SIZE - abs(moved.y)), moved.y)
        angle = where(has_bounced, -moved.angle, moved.angle)
        for wall_x, wall_y in self.get_walls(moved):
            is_hit = ((previous_x - wall_x) * (x - wall_x) < 0) & (abs(y - wall_y) <= WALL_HALF_LENGTH)
            x, direction = where(is_hit, 2 * wall_x - x, x), where(is_hit, -direction, direction)
            has_bounced |= is_hit
        angle += has_bounced * self._bounce_noise * self._get_noise(moved.frame)[BOUNCE_NOISE]
        return moved._replace(x=x, y=y, angle=self._clip(angle, -MAX_ANGLE, MAX_ANGLE), direction=direction)

    def _launch_ball(self, game: Game, is_hit: Any, offset: Any) -> Game:
        """Return the ball after a hit at `offset`, or serve it in its previous direction."""
        where, flight = self._where, game.flight
        noise = self._get_noise(flight.frame)
        offset = where(is_hit, offset, noise[SERVE_OFFSET])
        angle = MIN_LAUNCH_ANGLE + (MAX_ANGLE - MIN_LAUNCH_ANGLE) * abs(offset)
        direction = where(is_hit, -flight.direction, flight.direction)
        flight = flight._replace(
            x=where(direction > 0, OPPONENT_X, AGENT_X),
            y=where(is_hit, flight.y, CENTER + (CENTER - SERVE_MARGIN) * noise[SERVE_HEIGHT]),
            angle=where(offset < 0, -angle, angle),
            direction=direction,
        )
        arrival = self._while_loop(
            lambda future: (future.frame == flight.frame) | ((future.x > OPPONENT_X) & (future.x < AGENT_X)),
            self.advance_flight,
            flight,
        )
        return game._replace(
            flight=flight,
            arrival_y=arrival.y,
            is_incoming=arrival.direction > 0,
            agent_y=where(is_hit, game.agent_y, CENTER),
            opponent_y=where(is_hit, game.opponent_y, CENTER),
        )

    def _resolve_arrival(self, game: Game) -> Game:
        is_incoming = game.flight.direction > 0
        offset = (game.flight.y - self._where(is_incoming, game.agent_y, game.opponent_y)) / HIT_DISTANCE
        is_miss = abs(offset) > 1
        game = game._replace(
            agent_points=game.agent_points + (is_miss & (game.flight.direction < 0)),
            opponent_points=game.opponent_points + (is_miss & is_incoming),
        )
        return self._launch_ball(game, abs(offset) <= 1, offset)

    def _advance_ball(self, game: Game) -> Game:
        flight = self.advance_flight(game.flight)
        return Game(flight, *game[1:-2], flight.x - game.flight.x, flight.y - game.flight.y)

    def _move_paddle(self, paddle_y: Any, action: Any) -> Any:
        return self._clip(
            paddle_y + PADDLE_SPEED * (STAY - action), PADDLE_HALF_HEIGHT, TABLE_SIZE - PADDLE_HALF_HEIGHT
        )

    def start_game(self) -> Game:
        """Return the first frame of a game, after the opponent's serve."""
        wall_phase = OSCILLATION_PERIOD * (1 + self._get_noise(0)[WALL_PHASE]) / 2
        flight = Flight(0, OPPONENT_X, CENTER, 0.0, 1.0, CENTER, wall_phase)
        game = Game(flight, CENTER, True, CENTER, CENTER, 0, 0, 0.0, 0.0)
        return self._advance_ball(self._launch_ball(game, False, 0.0))

    def advance_game(self, game: Game, action: Any) -> tuple[Game, Any]:
        """Move the paddles, resolve an arrival, move the ball, and return the game and the reward."""
        flight, arrival_y, is_incoming, agent_y, opponent_y, agent_points, opponent_points, _, _ = game
        target_y = (
            self._where(is_incoming, CENTER, arrival_y)
            + self._opponent_noise * self._get_noise(flight.frame)[OPPONENT_NOISE]
        )
        agent_y = self._move_paddle(agent_y, action)
        opponent_y = self._move_paddle(opponent_y, select_action(opponent_y, target_y))
        game = Game(flight, arrival_y, is_incoming, agent_y, opponent_y, *game[5:])
        has_arrived = (flight.x <= OPPONENT_X) | (flight.x >= AGENT_X)
        game = self._advance_ball(self._cond(has_arrived, self._resolve_arrival, lambda game: game, game))
        return game, (game.agent_points - agent_points) - (game.opponent_points - opponent_points)
