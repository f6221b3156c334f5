"""The circuit as a controller: an encoder, a critic, dopamine neurons and an actor."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import nengo
import numpy as np
from nengo.builder import Model, Signal

from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.backends.seeds import derive_seed
from nengo_rl.circuit.boundary import Boundary
from nengo_rl.circuit.populations import Actor, Critic, Dopamine
from nengo_rl.encoders import ENCODERS, Encoder, GridCellEncoder
from nengo_rl.envs.driver import IS_TERMINAL
from nengo_rl.envs.spec import ControllerSpec
from nengo_rl.learning_rules.dopamine import DopamineRule, HebbianDopamineRule
from nengo_rl.runtime.config import create_config_type
from nengo_rl.runtime.controller import Controller
from nengo_rl.settings import declare_setting, select_settings

# Time constants of the synapses and traces, in seconds.
CRITIC_INPUT_TAU, ACTOR_INPUT_TAU, READOUT_TAU = 0.01, 0.005, 0.012
REWARD_TAU, FAST_TAU, SLOW_TAU = 0.01, 0.01, 0.025
CRITIC_TRACES = {"pre_tau": 0.045, "eligibility_tau": 0.22}
ACTOR_TRACES = {"pre_tau": 0.07, "post_tau": 0.04, "mean_tau": 0.3, "centering": 0.6, "eligibility_tau": 0.2}
VOLLEY_TAU_CYCLES = 0.6
FIXED_ENCODERS = ENCODERS._replace(required_flag="is_fixed")
SAMPLE_COUNT = 32  # Observations from which the encoder's activity is estimated.


def estimate_squared_activity(encoder: Encoder) -> float:
    """Return the sum of the encoder's squared rates, in Hz^2, averaged over random observations."""
    rng = np.random.RandomState(0)
    continuous = rng.standard_normal((SAMPLE_COUNT, encoder.dimensions))
    scaled = np.column_stack([continuous, *(rng.randint(count, size=SAMPLE_COUNT) for count in encoder.symbol_counts)])
    return max(float(np.square(encoder.compute_rates(scaled)).sum()) / SAMPLE_COUNT, 1.0)


class CircuitController(Controller):
    """An actor-critic whose value, TD error and choice of action are computed by spiking neurons.

    Args:
        settings: Keyword arguments of the encoder.

    Attributes:
        encoder: The `Encoder`.
        critic: The `Critic`.
        dopamine: The `Dopamine` neurons.
        actor: The `Actor`.
        critic_connection: The plastic synapses from the encoder to the critic.
        actor_connection: Those from the encoder to the actor.
        boundary: The `Boundary`, which scales the reward and reads the action.
    """

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "default": {
            "neuron_count": 1024,
            "max_rate": 58.0,
            "sparsity": 0.12,
            "cells_per_module": 16,
            "scale_range": 2.7,
        }
    }
    gui_script = "circuit_gui.py"

    def __init__(
        self,
        spec: ControllerSpec,
        seed: int,
        *,
        encoder: Annotated[
            type[Encoder], declare_setting("A fixed encoder.", component=FIXED_ENCODERS, defines_encoding=True)
        ] = GridCellEncoder,
        discount: Annotated[float, declare_setting("Discount per environment step.", ge=0, le=1)] = 0.975,
        critic_rate: Annotated[
            float, declare_setting("Change of the value per unit of TD error.", is_learning_rate=True, ge=0)
        ] = 0.45,
        actor_rate: Annotated[
            float,
            declare_setting("Change of an action's current per unit of TD error.", is_learning_rate=True, ge=0),
        ] = 13.0,
        depression_bias: Annotated[
            float, declare_setting("Excess of the actor's depression, which maintains exploration.", ge=0, le=1)
        ] = 0.015,
        noise_amplitude: Annotated[
            float, declare_setting("Deviation of the actor's background current, in spike thresholds.", ge=0, le=100)
        ] = 1.8,
        **settings: Any,
    ) -> None:
        super().__init__(spec, seed)
        self.is_observation_centered = not encoder.uses_bounds
        with self:
            self.actor = Actor(
                spec.action_counts or (2,) * spec.action_size, noise_amplitude, derive_seed(seed, "actor")
            )
            self.critic, self.dopamine = Critic(derive_seed(seed, "critic")), Dopamine(derive_seed(seed, "dopamine"))
            self.encoder = encoder.from_spec(
                spec, neuron_type=nengo.LIF(), seed=derive_seed(seed, "encoder"), **select_settings(encoder, settings)
            )
            self.encoder.connect_ports(self)
            self.boundary = Boundary(self, self.actor.output.size_out, discount)
            self._connect_fixed(discount)

            unit_rate = 1 / (spec.step_duration * estimate_squared_activity(self.encoder))
            critic_rule = DopamineRule(critic_rate * unit_rate, **CRITIC_TRACES)
            actor_rule = HebbianDopamineRule(
                actor_rate * unit_rate, self.actor.input.size_in, depression_bias=depression_bias, **ACTOR_TRACES
            )
            self.critic_connection = self._connect_plastic(self.critic.input, critic_rule, CRITIC_INPUT_TAU)
            self.actor_connection = self._connect_plastic(self.actor.input, actor_rule, ACTOR_INPUT_TAU)
            nengo.Connection(self.actor.output, self.actor_connection.learning_rule[1:], synapse=None)

    def _connect_plastic(self, post: nengo.Node, rule: nengo.learning_rules.LearningRuleType, tau: float) -> Any:
        shape = post.size_in, self.encoder.neuron_count
        check_limit("neuron_count times the number of action populations", shape[0] * shape[1], MAX_MATRIX_SIZE)
        # Place cells spike in one volley per cycle, which a fast synapse would pass on as an oscillation.
        cycle = getattr(self.encoder.neuron_type, "step_duration", None)
        synapse = nengo.Alpha(VOLLEY_TAU_CYCLES * cycle) if cycle else nengo.Lowpass(tau)
        connection = nengo.Connection(
            self.encoder.neurons, post, transform=np.zeros(shape), synapse=synapse, learning_rule_type=rule
        )
        nengo.Connection(self.dopamine.output, connection.learning_rule[0], synapse=None)
        return connection

    def _connect_fixed(self, discount: float) -> None:
        """Drive the dopamine neurons with r + T dV/dt - (1 - discount) V, for environment steps of T seconds.

        The difference of the fast and the slow synapse is (SLOW_TAU - FAST_TAU) dV/dt, filtered by both.
        """
        critic, dopamine, actor, boundary = self.critic, self.dopamine, self.actor, self.boundary
        derivative_weight = self.spec.step_duration / (SLOW_TAU - FAST_TAU)
        nengo.Connection(boundary.reward, dopamine.input, synapse=REWARD_TAU)
        nengo.Connection(critic.output, dopamine.input, transform=derivative_weight, synapse=FAST_TAU)
        nengo.Connection(critic.output, dopamine.input, transform=-derivative_weight - (1 - discount), synapse=SLOW_TAU)
        nengo.Connection(actor.output, boundary.activities, synapse=READOUT_TAU)
        for source, population in (
            (self.feedback[IS_TERMINAL], critic),
            (boundary.is_first, dopamine),  # The rise of the value at the first observation is no error.
            (boundary.is_deterministic, actor.background),
            (boundary.is_forbidden, actor),
        ):
            if source is not None:
                nengo.Connection(source, population.inhibition, synapse=None)

    def get_state_signals(self, model: Model) -> dict[str, Signal]:
        return self.encoder.get_state_signals(model)


CircuitConfig = create_config_type(CircuitController, ())
