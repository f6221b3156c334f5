"""Minimal environments for tests."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv


class SamplingEnv(gym.Env):
    """Random observations and a reward of 1. It records the actions that it receives."""

    def __init__(self, observation_space=None, action_space=None, length=10, end=(False, True)):
        self.observation_space = spaces.Discrete(1) if observation_space is None else observation_space
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.length, self.end, self.actions, self.reset_count = length, end, [], 0

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.step_count, self.reset_count = 0, self.reset_count + 1
        return self.observation_space.sample(), {}

    def step(self, action):
        self.actions.append(action)
        self.step_count += 1
        return (
            self.observation_space.sample(),
            1.0,
            *(self.end if self.step_count == self.length else (False, False)),
            {},
        )


class RandomWalkEnv(gym.Env):
    """Five states between two terminal ones; leaving on the right pays 1. V(s) = s / 6."""

    observation_space, action_space = spaces.Discrete(7), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 3
        return self.state, {}

    def step(self, action):
        self.state += 1 if self.np_random.random() < 0.5 else -1
        return self.state, float(self.state == 6), self.state in (0, 6), False, {}


class LateCueEnv(gym.Env):
    """A cue of magnitude `unit` tells the rewarded action, but is 0 for the first 3,000 steps."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,), np.float64), spaces.Discrete(2)

    def __init__(self, unit):
        self.unit, self.total_steps = unit, 0

    def draw_observation(self):
        self.cue = self.np_random.uniform(-1, 1) * (self.total_steps > 3000)
        return np.array([self.np_random.normal(), self.unit * self.cue])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw_observation(), {}

    def step(self, action):
        self.total_steps += 1
        reward = float(action == (self.cue > 0))
        return self.draw_observation(), reward, False, self.total_steps % 100 == 0, {}


class FaultyCartPole(CartPoleEnv):
    """Commits `fault` on its 300th step, and sleeps for `delay` seconds on each."""

    def __init__(self, fault=None, delay=0.0, marker=None):
        super().__init__()
        self.fault, self.delay, self.marker, self.total_steps = fault, delay, marker, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.total_steps += 1
        time.sleep(self.delay)
        match self.fault if self.total_steps == 300 else None:
            case "reward":
                reward = float("nan")
            case "observation":
                observation[2] = np.inf
            case "shape":
                observation = observation[:3]
            case "exception":
                raise ValueError("the motor overheated")
            case "exit" if not Path(self.marker).exists():
                Path(self.marker).touch()
                os.kill(os.getpid(), 9)
            case "SIGKILL" | "SIGTERM":
                os.kill(os.getpid(), signal.Signals[self.fault])
                time.sleep(60)
            case "SystemExit":
                raise SystemExit(3)
        return observation, reward, *rest


gym.register("FaultyCartPole-v0", FaultyCartPole, max_episode_steps=500)
FAULTY = "environments:FaultyCartPole-v0"
