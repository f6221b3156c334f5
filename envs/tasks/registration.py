"""Registration of the behavioral tasks. Their modules are imported by `gymnasium.make`."""

import gymnasium as gym


def register_tasks() -> None:
    gym.register("nengo_rl/WaterMaze-v0", "nengo_rl.envs.tasks.water_maze:WaterMazeEnv", max_episode_steps=480)
    gym.register("nengo_rl/LinearTrack-v0", "nengo_rl.envs.tasks.linear_track:LinearTrackEnv", max_episode_steps=480)
    gym.register("nengo_rl/TMaze-v0", "nengo_rl.envs.tasks.t_maze:TMazeEnv", reward_threshold=0.9)
    gym.register("nengo_rl/Conditioning-v0", "nengo_rl.envs.tasks.conditioning:ConditioningEnv")
