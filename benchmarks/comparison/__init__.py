"""The default agent against tuned PPO and DQN: `python -m nengo_rl.benchmarks.comparison`."""
