"""A Legendre memory of a task's observations and actions, in front of an encoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import gymnasium as gym
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array

from nengo_rl.backends import KernelProcess
from nengo_rl.backends.kernel import Arrays
from nengo_rl.encoders.base import Encoder
from nengo_rl.encoders.direct import OneHotEncoder
from nengo_rl.encoders.legendre import DEFAULT_ORDER, DEFAULT_WINDOWS, MAX_ORDER, LegendreMemory
from nengo_rl.encoders.scaling import DEFAULT_CALIBRATION_STEPS, create_scaler
from nengo_rl.settings import declare_setting

if TYPE_CHECKING:
    from nengo_rl.envs.spec import ControllerSpec

FEEDBACK_SIZE, IS_TRANSITION = 3, 2  # As in envs.driver, which encoders cannot import.
OBSERVATION_RADIUS = 4.0  # Standard deviations that the spiking form represents.

declare_memory_setting = partial(declare_setting, defines_encoding=True, requires={"memory": True})


def list_bits(counts: Sequence[int]) -> list[tuple[int, int]]:
    """Return the index of the variable and the position of each bit, for discrete variables with `counts` values."""
    return [(index, position) for index, count in enumerate(counts) for position in range((count - 1).bit_length())]


def encode_values(values: Array, counts: tuple[int, ...]) -> Array:
    """Replace the indices at the end of `values` by their binary digits, as -1 and 1."""
    dimensions, (indices, positions) = values.size - len(counts), np.array(list_bits(counts), int).reshape(-1, 2).T
    digits = (jnp.round(values[dimensions + indices]).astype(int) >> positions) & 1
    return jnp.concatenate([values[:dimensions], 2.0 * digits - 1])


def compute_memory_input(
    x: Array, observation_size: int, symbol_counts: tuple[int, ...], action_counts: tuple[int, ...]
) -> Arrays:
    """Output [*observation, *action, reset], for x = [*observation, *previous action, is_transition].

    The first step of an episode has no previous action, and gets zeros.
    """
    observation, action, is_transition = x[:observation_size], x[observation_size:-1], x[-1:]
    parts = encode_values(observation, symbol_counts), is_transition * encode_values(action, action_counts)
    return {"output": jnp.concatenate([*parts, 1 - is_transition])}


class ObservationMemory(nengo.Network):
    """Extends each observation by a `LegendreMemory` of the episode's observations and actions.

    It offers an encoder the same ports as a controller: `encoder.from_spec(memory.spec)` creates the
    encoder, and `encoder.connect_ports(memory)` connects it.

    Args:
        spec: The `ControllerSpec` of the task.
        windows: As for `LegendreMemory`, like `order` and `is_spiking`.

    Attributes:
        spec: The `ControllerSpec` of the extended observation.
        input: Node that receives the task's observation.
        action: Input: the action that the controller outputs.
        observation: Output: the task's continuous variables, the coefficients, then its discrete variables.
        feedback: Input, which an encoder can read too: [reward, is_terminal, is_transition].
        legendre: The `LegendreMemory`. Its variables are the observation and then the previous action,
            with one variable per binary digit of a discrete one.
        neurons: The `Neurons` of the spiking form.
    """

    def __init__(
        self,
        spec: ControllerSpec,
        *,
        windows: Annotated[
            tuple[float, ...],
            declare_memory_setting("Length of each memory window, in environment steps.", name="memory_windows"),
        ] = DEFAULT_WINDOWS,
        order: Annotated[
            int,
            declare_memory_setting(
                "Legendre coefficients per memory window and variable.", name="memory_order", ge=1, le=MAX_ORDER
            ),
        ] = DEFAULT_ORDER,
        is_spiking: Annotated[
            bool, declare_memory_setting("Hold the memory in the spikes of LIF neurons.", name="spiking_memory")
        ] = False,
        seed: int | None = None,
        label: str = "Memory",
    ) -> None:
        super().__init__(label, seed)
        dimensions, action_counts = spec.dimensions, spec.action_counts
        observed_size = dimensions + len(list_bits(spec.symbol_counts))
        size = observed_size + (len(list_bits(action_counts)) if action_counts else spec.action_size)
        options = {"symbol_counts": spec.symbol_counts, "action_counts": action_counts}
        process = KernelProcess(
            compute_memory_input,
            spec.observation_size + spec.action_size + 1,
            size + 1,
            options=options | {"observation_size": spec.observation_size},
            step_duration=spec.step_duration,
            phase=0,
        )
        with self:
            self.legendre = legendre = LegendreMemory(
                size,
                windows=windows,
                order=order,
                is_spiking=is_spiking,
                radius=np.where(np.arange(size) < dimensions, OBSERVATION_RADIUS, 1.0),
                step_duration=spec.step_duration,
            )
            extended_dimensions = dimensions + legendre.output.size_out
            self.input = nengo.Node(size_in=spec.observation_size, label="observation")
            self.action = nengo.Node(size_in=spec.action_size, label="action")
            self.feedback = nengo.Node(size_in=FEEDBACK_SIZE, label="feedback")
            self.observation = nengo.Node(size_in=extended_dimensions + len(spec.symbol_counts), label="extended")
            variables = nengo.Node(process, label="variables")
            pairs = [
                (self.feedback[IS_TRANSITION], variables[-1]),
                (variables[:-1], legendre.input),
                (variables[-1], legendre.reset),
                (legendre.output, self.observation[dimensions:extended_dimensions]),
            ]
            if is_spiking:
                self.ensemble, self.neurons = legendre.ensemble, legendre.neurons
            if dimensions:
                scaler = create_scaler(dimensions, None, 0.0, DEFAULT_CALIBRATION_STEPS) if is_spiking else None
                self.scaled = nengo.Node(scaler, size_in=dimensions, label="scaling")
                pairs += [
                    (self.input[:dimensions], self.observation[:dimensions]),
                    (self.input[:dimensions], self.scaled),
                    (self.scaled, variables[:dimensions]),
                ]
            if spec.symbol_counts:
                pairs += [
                    (self.input[dimensions:], self.observation[extended_dimensions:]),
                    (self.input[dimensions:], variables[dimensions : spec.observation_size]),
                ]
            for pre, post in pairs:
                nengo.Connection(pre, post, synapse=None)
            # Lowpass(0) is a delay of one time step, as in the environment's connection from the action.
            nengo.Connection(self.action, variables[spec.observation_size : -1], synapse=nengo.Lowpass(0))
            # A window's mean is nearly the current value of a slow variable; their difference is its trend.
            for start in range(dimensions, extended_dimensions, order * size) if dimensions else ():
                nengo.Connection(self.scaled, self.observation[start : start + dimensions], transform=-1, synapse=None)
        spaces = [
            gym.spaces.Box(-np.inf, np.inf, (extended_dimensions,)),
            *map(gym.spaces.Discrete, spec.symbol_counts),
        ]
        self.spec = replace(spec, dimensions=extended_dimensions, observation_space=gym.spaces.Tuple(spaces))

    def check_encoder(self, encoder_type: type[Encoder]) -> None:
        """Raise a ValueError for an encoder that needs a neuron for each combination of the variables' values."""
        if encoder_type.uses_bounds or issubclass(encoder_type, OneHotEncoder):
            raise ValueError(
                f"memory=True gives the encoder {self.spec.observation_size:,} variables without bounds, whose "
                f"combinations {encoder_type.__name__} cannot cover; use the encoder 'plastic', 'grid', 'ssp' or 'raw'"
            )

    def list_coefficient_labels(self) -> list[str]:
        """Return a label for each coefficient in `observation`."""
        return [
            f"Memory of variable {variable}, window {window}, degree {degree}"
            for window, degree, variable in np.ndindex(self.legendre.shape)
        ]

    def connect_ports(self, ports: Any) -> None:
        """Connect the inputs to `observation`, `feedback` and `action` of a `Controller` or a `GymnasiumNetwork`."""
        nengo.Connection(ports.observation, self.input, synapse=None)
        nengo.Connection(ports.feedback, self.feedback, synapse=None)
        nengo.Connection(ports.action, self.action, synapse=None)
