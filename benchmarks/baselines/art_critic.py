"""Art-Critic, the thesis's A2C baseline (sections 3.1 and 3.3)."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.extras import require_extra
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.benchmarks.baselines.features import FeatureEncoder
from nengo_rl.benchmarks.baselines.python_runner import PythonRunner
from nengo_rl.runtime.environment import AgentEnvironment
from nengo_rl.runtime.network import Mode
from nengo_rl.settings import declare_setting


def compute_return_terms(rewards: list[float], discount: float, is_terminal: bool) -> tuple[NDArray, NDArray]:
    """Return each step's discounted reward sum, and the weight of the last state's value in its return."""
    sums = np.array([np.polyval(rewards[index:][::-1], discount) for index in range(len(rewards))])
    return sums, discount ** np.arange(len(rewards), 0, -1) * (not is_terminal)


class ArtCritic(PythonRunner):
    """Updates its networks after each `rollout_length` steps or episode end. The defaults are those of Table 3.1."""

    image_encoders = ("regressor", "cnn", "ssp-layer")

    def __init__(
        self,
        environment: AgentEnvironment,
        mode: Mode,
        *,
        encoder: Annotated[
            Literal["grid", "ssp", "raw"], declare_setting("The input code.", defines_encoding=True)
        ] = "grid",
        adam_rate: Annotated[
            float, declare_setting("Adam's learning rate, for the actor and the critic.", is_learning_rate=True, ge=0)
        ] = 0.00025,
        rollout_length: Annotated[int, declare_setting("Environment steps per gradient update.", ge=1, le=10_000)] = 5,
        layer_pointer_size: Annotated[
            int,
            declare_setting(
                "Dimensionality of the ssp-layer's pointer.",
                defines_encoding=True,
                requires={"image_encoder": "ssp-layer"},
                ge=12,
                le=8192,
            ),
        ] = 32,
        discount: Annotated[float, declare_setting("Discount factor per environment step.", ge=0, le=1)] = 0.98,
        entropy_weight: Annotated[float, declare_setting("Weight of the entropy bonus.", ge=0)] = 0.1,
    ) -> None:
        require_extra("nengo_dl", "dl")
        from nengo_rl.benchmarks.baselines import art_critic_networks as networks

        super().__init__(environment, mode)
        config, env, counts = environment.config, environment.env, self.driver.actions.counts
        if len(counts) != 1:
            raise ValueError(f"Art-Critic needs one discrete action variable, got {env.action_space}")
        self._rollout_length, self._discount = rollout_length, discount
        reads_images = config.image_encoder != "regressor"
        self._encoder = FeatureEncoder(
            "raw" if reads_images else encoder,
            self.driver.observations,
            derive_seed(config.seed, "encoder"),
            mode == "train",
        )
        create_network = (
            partial(networks.create_image_network, env.observation_space.shape or (), config)
            if reads_images
            else partial(networks.create_perceptron, self._encoder.size)
        )
        self.learner = networks.Learner(create_network, counts[0], config, not reads_images)

    def get_state(self) -> dict[str, NDArray]:
        return {name: variable.numpy() for name, variable in self.learner.variables.items()} | self._encoder.get_state()

    def set_state(self, state: Mapping[str, NDArray]) -> None:
        for name, variable in self.learner.variables.items():
            variable.assign(state[name])
        self._encoder.set_state(state)

    def reset_transient_state(self, seed: int) -> None:
        super().reset_transient_state(seed)
        self._encoder.start_episode()
        self._features: list[NDArray] = []
        self._actions: list[float] = []
        self._rewards: list[float] = []

    def observe_output(self) -> None:
        driver = self.driver
        features = self._encoder.encode(driver.output[: driver.observations.size])
        reward, is_terminal, is_transition = driver.output[driver.feedback_slice]
        if self.mode == "train" and is_transition:
            self._features.append(features)
            self._rewards.append(reward)
            if len(self._rewards) < self._rollout_length and not driver.needs_reset:
                return
            terms = compute_return_terms(self._rewards, self._discount, bool(is_terminal))
            self.learner.update_weights(np.stack(self._features), np.array([self._actions, *terms], np.float32))
        self._features, self._actions, self._rewards = [features], [], []

    def select_action(self) -> list[float]:
        logits = self.learner.compute_logits(self._features[-1])
        scores = logits + (self.mode != "deterministic") * self.rng.gumbel(size=logits.size)
        (allowed,) = self.get_allowed_actions()
        self._actions.append(max(allowed, key=scores.__getitem__))
        return self._actions[-1:]
