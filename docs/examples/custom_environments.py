"""Three environments with unusual spaces. From this directory:

nengo-rl train custom_environments:Greenhouse-v0
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import nengo_rl


class Greenhouse(gym.Env):
    """Set a heater, in watts, to hold 293 K while the outside temperature drifts."""

    def __init__(self):
        kelvin = spaces.Box(0, np.inf, (), np.float64)
        self.observation_space = spaces.Dict(inside=kelvin, outside=kelvin, vent=spaces.Discrete(2))
        self.action_space = spaces.Box(0, 5000, (1,))

    def get_observation(self):
        return {"inside": np.array(self.inside), "outside": np.array(self.outside), "vent": self.vent}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inside, self.outside = self.np_random.uniform((285, 273), (300, 290))
        self.vent = 0
        return self.get_observation(), {}

    def step(self, action):
        self.inside += action[0] / 2500 + (0.04 + 0.04 * self.vent) * (self.outside - self.inside)
        self.outside += self.np_random.normal(0, 0.2)
        self.vent ^= self.np_random.random() < 0.05
        return self.get_observation(), -abs(self.inside - 293), False, False, {}


class Warehouse(gym.Env):
    """Order two products. Sales earn their price; orders and stored items cost money."""

    def __init__(self):
        self.observation_space = spaces.MultiDiscrete([11, 11])
        self.action_space = spaces.MultiDiscrete([6, 6])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = self.np_random.integers(11, size=2)
        return self.stock, {}

    def step(self, action):
        sales = np.minimum(self.stock, self.np_random.poisson((1, 3)))
        self.stock = np.minimum(self.stock - sales + action, 10)
        return self.stock, sales @ (50, 30) - 15 * action.sum() - 2 * self.stock.sum(), False, False, {}


class LightsOut(gym.Env):
    """Each button toggles a lamp and its neighbors. The only reward is for switching all off."""

    def __init__(self):
        self.observation_space = spaces.MultiBinary(7)
        self.action_space = spaces.Discrete(7, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lamps = (self.np_random.integers(1, 128) >> np.arange(7) & 1).astype(np.int8)
        return self.lamps, {}

    def step(self, action):
        self.lamps = self.lamps ^ (np.abs(np.arange(1, 8) - action) <= 1)
        is_dark = not self.lamps.any()
        return self.lamps, float(is_dark), is_dark, False, {}


gym.register("Greenhouse-v0", Greenhouse, max_episode_steps=100)
gym.register("Warehouse-v0", Warehouse, max_episode_steps=50)
gym.register("LightsOut-v0", LightsOut, max_episode_steps=20)

if __name__ == "__main__":
    for env_id in ("Greenhouse-v0", "Warehouse-v0", "LightsOut-v0"):
        returns = [
            nengo_rl.Agent(env_id, model=model).train(10_000).mean_return for model in ("random", "actor-critic")
        ]
        print(f"{env_id}: random policy {returns[0]:.4g}, actor-critic {returns[1]:.4g}")
