"""RL Baselines3 Zoo's tuned settings. Other environments get Stable-Baselines3's defaults, or those below."""

import copy
import pkgutil
from typing import Any, NamedTuple

CPU_TIMEOUT = 600.0  # Seconds per trial of the comparison.


class PeerSettings(NamedTuple):
    """`schedule_steps` is the Zoo's budget, over which the learning and exploration rates decay."""

    arguments: dict[str, Any]
    schedule_steps: int | None = None
    env_count: int = 1
    is_normalized: bool = False


# The loss has a term per pair of quantiles, so the default of 200 makes it 39 times as large.
DEFAULT_SETTINGS = {"qr-dqn": PeerSettings({"policy_kwargs": {"n_quantiles": 32}})}


def create_peer(algorithm: type, policy: str | type, env: Any, settings: PeerSettings, seed: int) -> Any:
    """Return an instance of a Stable-Baselines3 or SBX class. `env` is an id or a factory."""
    from stable_baselines3.common import env_util, vec_env

    vector_env: Any = env_util.make_vec_env(env, settings.env_count, seed)
    if settings.is_normalized:
        vector_env = vec_env.VecNormalize(vector_env, gamma=settings.arguments["gamma"])
    arguments = copy.deepcopy(settings.arguments)  # Stable-Baselines3 modifies policy_kwargs.
    if "activation_fn" in (policy_arguments := arguments.get("policy_kwargs", {})):
        policy_arguments["activation_fn"] = pkgutil.resolve_name(policy_arguments["activation_fn"])
    return algorithm(policy, vector_env, seed=seed, device="cpu", **arguments)


def create_linear_schedule(initial_value: float) -> Any:
    return lambda remaining_fraction: initial_value * max(remaining_fraction, 0)


def create_ppo_settings(
    env_count: int, rollout_steps: int, discount: float, gae_lambda: float, **arguments: Any
) -> PeerSettings:
    schedule_steps, is_normalized = arguments.pop("schedule_steps", 1_000_000), arguments.pop("is_normalized", False)
    arguments = {"n_steps": rollout_steps, "gamma": discount, "gae_lambda": gae_lambda, "n_epochs": 4} | arguments
    return PeerSettings(arguments, schedule_steps, env_count, is_normalized)


DQN_COLUMNS = (
    "learning_rate",
    "gamma",
    "batch_size",
    "buffer_size",
    "learning_starts",
    "train_freq",
    "gradient_steps",
    "target_update_interval",
    "exploration_fraction",
    "exploration_final_eps",
)


def create_dqn_settings(schedule_steps: int, *values: float) -> PeerSettings:
    return PeerSettings(
        dict(zip(DQN_COLUMNS, values, strict=True)) | {"policy_kwargs": {"net_arch": [256, 256]}}, schedule_steps
    )


# The Zoo's CartPoleNoVel-v1, which differs from POPGym's tasks in its reward scale and its time limit.
POSITION_ONLY_SETTINGS = create_ppo_settings(
    8,
    32,
    0.98,
    0.8,
    schedule_steps=100_000,
    is_normalized=True,
    n_epochs=20,
    batch_size=256,
    learning_rate=create_linear_schedule(1e-3),
    clip_range=create_linear_schedule(0.2),
    policy_kwargs={"ortho_init": False, "activation_fn": "torch.nn:ReLU", "lstm_hidden_size": 64, "net_arch": [64]},
)
TUNED_SETTINGS = {
    ("recurrent-ppo", "popgym-PositionOnlyCartPoleEasy-v0"): POSITION_ONLY_SETTINGS,
    ("recurrent-ppo", "popgym-PositionOnlyCartPoleHard-v0"): POSITION_ONLY_SETTINGS,
    ("ppo", "CartPole-v1"): create_ppo_settings(
        8,
        32,
        0.98,
        0.8,
        schedule_steps=100_000,
        n_epochs=20,
        batch_size=256,
        learning_rate=create_linear_schedule(1e-3),
        clip_range=create_linear_schedule(0.2),
    ),
    ("ppo", "Acrobot-v1"): create_ppo_settings(16, 256, 0.99, 0.94, is_normalized=True),
    ("ppo", "MountainCar-v0"): create_ppo_settings(16, 16, 0.99, 0.98, is_normalized=True),
    ("ppo", "LunarLander-v3"): create_ppo_settings(16, 1024, 0.999, 0.98, ent_coef=0.01),
    # The Zoo tuned these on version 3 of the tasks.
    ("ppo", "HalfCheetah-v5"): create_ppo_settings(
        1,
        512,
        0.98,
        0.92,
        is_normalized=True,
        n_epochs=20,
        batch_size=64,
        learning_rate=2.0633e-5,
        ent_coef=4.01762e-4,
        clip_range=0.1,
        max_grad_norm=0.8,
        vf_coef=0.58096,
        policy_kwargs={
            "log_std_init": -2,
            "ortho_init": False,
            "activation_fn": "torch.nn:ReLU",
            "net_arch": [256, 256],
        },
    ),
    ("ppo", "Walker2d-v5"): create_ppo_settings(
        1,
        512,
        0.99,
        0.95,
        is_normalized=True,
        n_epochs=20,
        batch_size=32,
        learning_rate=5.05041e-5,
        ent_coef=5.85045e-4,
        clip_range=0.1,
        max_grad_norm=1,
        vf_coef=0.871923,
    ),
    ("dqn", "CartPole-v1"): create_dqn_settings(50_000, 2.3e-3, 0.99, 64, 100_000, 1000, 256, 128, 10, 0.16, 0.04),
    ("dqn", "Acrobot-v1"): create_dqn_settings(100_000, 6.3e-4, 0.99, 128, 50_000, 0, 4, -1, 250, 0.12, 0.1),
    ("dqn", "MountainCar-v0"): create_dqn_settings(120_000, 4e-3, 0.98, 128, 10_000, 1000, 16, 8, 600, 0.2, 0.07),
    ("dqn", "LunarLander-v3"): create_dqn_settings(100_000, 6.3e-4, 0.99, 128, 50_000, 0, 4, -1, 250, 0.12, 0.1),
}
