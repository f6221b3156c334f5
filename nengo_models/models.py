"""Complete closed-loop networks, built from a configuration."""

from collections.abc import Callable, Mapping, Sequence

import nengo
from nengo.builder import Model, Signal
from numpy.typing import NDArray

from nengo_rl.actor_critic.network import ActorCritic
from nengo_rl.backends import ExactLIF
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.config import ActorCriticConfig, RunConfig, STQNConfig
from nengo_rl.encoders import Encoder, GridCellEncoder, OneHotEncoder, RawEncoder, SSPEncoder
from nengo_rl.envs.factory import EnvironmentSource
from nengo_rl.envs.network import GymnasiumNetwork
from nengo_rl.learning_rules import ThesisActorCritic, TraceActorCritic
from nengo_rl.runtime.runner import Mode
from nengo_rl.stqn.measures import TOTAL_NAMES
from nengo_rl.stqn.network import STQN

ENCODERS: dict[str, tuple[Callable[..., Encoder], tuple[str, ...]]] = {
    "grid": (GridCellEncoder, ("cells_per_module", "input_fraction", "length_scale", "scale_range")),
    "ssp": (SSPEncoder, ("pointer_size", "length_scale", "scale_range")),
    "raw": (RawEncoder, ()),
    "one-hot": (OneHotEncoder, ("bin_count",)),
}


class AgentNetwork(nengo.Network):
    """An environment and an agent in closed loop.

    Attributes:
        environment: The `GymnasiumNetwork`.
        action: Node with the agent's action.
    """

    action: nengo.Node

    def __init__(self, env: EnvironmentSource, config: RunConfig, is_episodic: bool) -> None:
        super().__init__(config.model, derive_seed(config.seed, "network"))
        with self:
            seed = derive_seed(config.seed, "environment")
            self.environment = GymnasiumNetwork(
                env,
                step_duration=config.step_duration,
                is_compiled=config.compile_environment,
                is_episodic=is_episodic,
                seed=seed,
            )

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        """Return the signals that persist between episodes, by their names in a checkpoint."""
        raise NotImplementedError

    def compute_metrics(self, model: Model, read_signal: Callable[[Signal], NDArray]) -> Mapping[str, float]:
        """Return measurements of the episode that has just ended, from the simulator's signals."""
        return {}


def create_encoder(
    config: ActorCriticConfig, dimensions: int, symbol_counts: Sequence[int], is_calibrating: bool
) -> Encoder:
    encoder_type, setting_names = ENCODERS[config.encoder]
    return encoder_type(
        dimensions,
        symbol_counts=symbol_counts,
        neuron_type=ExactLIF() if config.neuron_type == "ExactLIF" else getattr(nengo, config.neuron_type)(),
        calibration_steps=config.calibration_steps if is_calibrating else 0,
        seed=derive_seed(config.seed, "encoder"),
        **config.select("neuron_count", "sparsity", "max_rate", "observation_scale", *setting_names),
    )


class ActorCriticNetwork(AgentNetwork):
    """`GymnasiumNetwork`, an encoder and `ActorCritic`."""

    def __init__(self, env: EnvironmentSource, config: ActorCriticConfig, mode: Mode, is_episodic: bool) -> None:
        super().__init__(env, config, is_episodic)
        environment = self.environment
        environment.driver.is_centered = not (config.compile_environment or config.spiking_regressor)
        is_trace_rule = config.rule == "trace"
        trace_settings = ("critic_trace_decay", "actor_trace_decay", "centering") if is_trace_rule else ()
        with self:
            observation = environment.observation
            if config.spiking_regressor:
                from nengo_rl.encoders.images import SpikingRegressor

                self.regressor = SpikingRegressor(
                    environment.env.get_wrapper_attr("regressor"), config.regressor_max_rate
                )
                nengo.Connection(observation, self.regressor.input, synapse=None)
                observation = self.regressor.output
            dimensions = observation.size_out - len(environment.symbol_counts)
            self.encoder = create_encoder(config, dimensions, environment.symbol_counts, mode == "train")
            self.actor_critic = ActorCritic(
                self.encoder.neurons,
                environment.action_space,
                rule=TraceActorCritic if is_trace_rule else ThesisActorCritic,
                is_deterministic=mode == "deterministic",
                learning_scale=float(mode == "train"),
                seed=derive_seed(config.seed, "policy"),
                **config.select("entropy_weight", "bound_weight", "noise_decay_steps", "discount", "step_duration"),
                **config.select(*config.rate_settings, *trace_settings),
            )
            self.action = self.actor_critic.action
            nengo.Connection(observation, self.encoder.input, synapse=None)
            nengo.Connection(environment.feedback, self.actor_critic.feedback, synapse=None)
            nengo.Connection(self.action, environment.action, synapse=None)

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        return self.encoder.get_state_signals(model) | self.actor_critic.get_state_signals(model)


class STQNNetwork(AgentNetwork):
    """`GymnasiumNetwork` and `STQN`. Its spikes are random in every mode."""

    def __init__(self, env: EnvironmentSource, config: STQNConfig, mode: Mode, is_episodic: bool) -> None:
        super().__init__(env, config, is_episodic)
        with self:
            self.stqn = STQN(
                self.environment, config, learning_scale=float(mode == "train"), seed=derive_seed(config.seed, "stqn")
            )
        self.action = self.stqn.action

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        return self.stqn.get_state_signals(model)

    def compute_metrics(self, model: Model, read_signal: Callable[[Signal], NDArray]) -> Mapping[str, float]:
        totals = read_signal(model.sig[self.stqn.measures.output]["totals"])
        return dict(zip(TOTAL_NAMES, totals.tolist(), strict=True))


NETWORK_TYPES: dict[str, Callable[..., AgentNetwork]] = {"actor-critic": ActorCriticNetwork, "stqn": STQNNetwork}


def create_network(
    env: EnvironmentSource, config: RunConfig, mode: Mode = "train", *, is_episodic: bool = False
) -> AgentNetwork:
    """Return the closed-loop network of `config`. In the modes other than "train" it does not learn."""
    network = NETWORK_TYPES[config.model](env, config, mode, is_episodic)
    network.mode_flags = {"is_training": float(mode == "train"), "is_deterministic": float(mode == "deterministic")}
    return network
