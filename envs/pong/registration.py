"""Registration of the six Pong tasks."""

import gymnasium as gym

BOUNCE_NOISE_DEGREES = {"Low": 0.0, "Mid": 10.0, "High": 30.0}
OPPONENT_NOISE_PIXELS = {"Easy": 32.0, "Hard": 16.0}
# The STQN scores of the paper's Table 1, which serve as reward thresholds.
PAPER_SCORES = {"LowEasy": 15.2, "LowHard": 10.2, "MidEasy": 14.1, "MidHard": 9.1, "HighEasy": 14.1, "HighHard": 9.2}


def register_pong() -> None:
    for uncertainty, bounce_noise in BOUNCE_NOISE_DEGREES.items():
        for difficulty, opponent_noise in OPPONENT_NOISE_PIXELS.items():
            gym.register(
                f"nengo_rl/Pong{uncertainty}{difficulty}-v0",
                entry_point="nengo_rl.envs.pong.env:PongEnv",
                reward_threshold=PAPER_SCORES[uncertainty + difficulty],
                kwargs={"bounce_noise": bounce_noise, "opponent_noise": opponent_noise},
            )
