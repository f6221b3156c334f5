"""Prefrontal (PFC) binary classifiers and their population vote."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import nengo
import numpy as np
from jax import Array

from nengo_rl.backends.kernel import Arrays
from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.backends.limits import MAX_MATRIX_SIZE, check_limit
from nengo_rl.backends.neurons import BernoulliSpiking
from nengo_rl.backends.seeds import resolve_seed
from nengo_rl.backends.sparse import SparseInputDense
from nengo_rl.backends.stepped import SteppedNetwork
from nengo_rl.hippocampus.lif_classifiers import add_classifiers, add_interneurons
from nengo_rl.hippocampus.populations import (
    PFC_PHASE,
    THETA_PERIOD,
    add_learning_scale,
    check_choice,
    connect_unfiltered,
    create_population,
)
from nengo_rl.learning_rules.replay import HEADER_SIZE, ReplayRule, compute_logits
from nengo_rl.settings import declare_setting

# Equation 3 forces one rate above and one below 0.5, so the outer centers lie outside the range of outcomes.
CENTER_MARGIN = 1 / 64  # Fraction of the extent
# Equal weights would tie the vote; this slope makes the untrained vote select the middle.
INITIAL_WEIGHT_SLOPE = 0.03

PFCNeurons = Literal["bernoulli", "lif"]


def compute_pfc_rates(x: Array, inverse_temperature: Array) -> Arrays:
    """r = sigmoid(beta (Q - (min Q + max Q) / 2)): equation 3."""
    return {"output": jax.nn.sigmoid(compute_logits(x, inverse_temperature))}


def compute_confidence(x: Array) -> Arrays:
    """C_Q = |r - 0.5|."""
    return {"output": jnp.abs(x - 0.5)}


def detect_bursts(x: Array) -> Arrays:
    """Output 1 for each LIF cell whose rate r exceeds 0.5."""
    return {"output": x > 0.5}


def count_votes(x: Array, action_points: Array) -> Arrays:
    """Output [target, *votes, *spiked], where votes[a] sums +-C_Q over the cells below point a.

    The sign is + for a spike. The paper's P(x_A) is 2 votes plus a constant.
    """
    spikes, confidence = x.reshape(2, -1)
    signed_confidences = jnp.where(spikes > 0, confidence, -confidence)
    votes = jnp.tri(signed_confidences.size + 1, signed_confidences.size, -1) @ signed_confidences
    return {"output": jnp.concatenate([action_points[jnp.argmax(votes)][None], votes, spikes > 0])}


def compute_feedback(x: Array, centers: Array) -> Arrays:
    """F = 1 for each cell whose decision center is at or below the outcome."""
    return {"output": x >= centers}


class QSwitchEnsemble(SteppedNetwork):
    """Cells that each predict whether an outcome will lie above their center, and vote on its height.

    Args:
        neurons: The presynaptic `Neurons`, whose spikes over one frame are f*.
        extent: Outcomes lie between 0 and this, in any unit.
        learning_scale: Output of the Node `learning_scale`; None makes it an input.
        step_duration: Seconds per frame.
        rule_parameters: Keyword arguments of `ReplayRule`.

    Attributes:
        trial: Input for [is_trial_start, is_trial_end, outcome]. Replay runs when a trial ends.
        learning_scale: Node that multiplies the learning rate; 0 stops learning.
        learning_gate: Input that is subtracted from `learning_scale`.
        q_values: Output: Q = W f*.
        rates: Output: the spike probability of each cell; for LIF cells, the spike count over its maximum.
        confidence: Output: `|rate - 0.5|`.
        spiked: Output: 1 for each of `neurons` that spiked in the last vote; for LIF cells, with a rate above 0.5.
        votes: Output: the cumulative vote for each of `action_points`.
        target: Output: the action point with the largest vote.
        connection: The plastic connection; its weights are W transposed, (pre, cells).
        interneurons: With LIF cells only: the Ensemble that inhibits them.
        inhibition: With LIF cells only. Output: the interneurons' inhibition, in units of `1 / inverse_temperature`.
    """

    def __init__(
        self,
        neurons: nengo.ensemble.Neurons,
        pfc_count: Annotated[
            int, declare_setting("Prefrontal classifier cells.", defines_encoding=True, ge=2, le=4096)
        ] = 64,
        *,
        extent: float = 320.0,
        max_spike_count: Annotated[
            int, declare_setting("Presynaptic spikes per frame above which the run stops with an error.", ge=1)
        ] = 32,
        pfc_neurons: Annotated[
            PFCNeurons,
            declare_setting(
                "Classifiers: the paper's sigmoid, or LIF cells with inhibitory interneurons.", defines_encoding=True
            ),
        ] = "bernoulli",
        learning_scale: float | None = 1.0,
        step_duration: float = THETA_PERIOD,
        seed: int | None = None,
        label: str = "PFC ensemble",
        **rule_parameters: float,
    ) -> None:
        check_limit("pfc_count", pfc_count, MAX_MATRIX_SIZE // max(neurons.size_out, pfc_count), low=2)
        check_choice("pfc_neurons", pfc_neurons, PFCNeurons)
        is_lif = pfc_neurons == "lif"
        rule_type = ReplayRule(pfc_count, step_duration=step_duration, has_inhibition=is_lif, **rule_parameters)  # type: ignore[arg-type]
        super().__init__(label, resolve_seed(seed))
        self.step_duration, margin = step_duration, CENTER_MARGIN * extent
        self.centers, spacing = np.linspace(-margin, extent + margin, pfc_count, retstep=True)
        self.action_points = np.append(self.centers, self.centers[-1] + spacing) - spacing / 2
        weights = np.tile(1 + INITIAL_WEIGHT_SLOPE * np.linspace(1, -1, pfc_count), (neurons.size_out, 1))
        vote_process = KernelProcess(
            count_votes,
            2 * pfc_count,
            2 * pfc_count + 2,
            constants={"action_points": self.action_points},
            step_duration=step_duration,
            phase=1.0 if is_lif else PFC_PHASE,
        )
        with self:
            self.trial = nengo.Node(size_in=3, label="trial")
            self.q_values = nengo.Node(size_in=pfc_count, label="Q")
            if is_lif:
                decisions = self._add_lif_cells(neurons, rule_type.inverse_temperature)
            else:
                decisions = self._add_bernoulli_cells(rule_type.inverse_temperature)
            self.confidence = nengo.Node(KernelProcess(compute_confidence, pfc_count, pfc_count), label="confidence")
            self.spiked = nengo.Node(size_in=pfc_count, label="spiked")
            self.votes = nengo.Node(size_in=pfc_count + 1, label="votes")
            self.target = nengo.Node(size_in=1, label="target")
            self.neurons = self.ensemble.neurons
            vote = nengo.Node(vote_process, label="vote")
            feedback = nengo.Node(
                KernelProcess(compute_feedback, 1, pfc_count, constants={"centers": self.centers}), label="feedback"
            )
            transform = SparseInputDense(weights, max_spike_count, step_duration)
            self.connection = nengo.Connection(
                neurons, self.q_values, transform=transform, learning_rule_type=rule_type, synapse=None
            )
            rule = self.connection.learning_rule
            self.learning_scale, self.learning_gate = add_learning_scale(learning_scale, rule[2])
            connect_unfiltered(
                (self.rates, self.confidence),
                (decisions, vote[:pfc_count]),
                (self.confidence, vote[pfc_count:]),
                (vote[0], self.target),
                (vote[1 : pfc_count + 2], self.votes),
                (vote[pfc_count + 2 :], self.spiked),
                (self.trial[:2], rule[:2]),
                (self.trial[2], feedback),
                (feedback, rule[HEADER_SIZE:]),
            )

    def _add_bernoulli_cells(self, inverse_temperature: float) -> nengo.ensemble.Neurons:
        """Add `rates` and `ensemble`, and return the source that is positive for each cell that votes "above"."""
        count, constants = len(self.centers), {"inverse_temperature": inverse_temperature}
        self.rates = nengo.Node(KernelProcess(compute_pfc_rates, count, count, constants=constants), label="rates")
        self.ensemble = create_population(count, BernoulliSpiking(self.step_duration, PFC_PHASE), "cells")
        connect_unfiltered((self.q_values, self.rates), (self.rates, self.ensemble.neurons))
        return self.ensemble.neurons

    def _add_lif_cells(self, neurons: nengo.ensemble.Neurons, inverse_temperature: float) -> nengo.Node:
        """As `_add_bernoulli_cells`, with interneurons that `neurons` excite."""
        count, duration = len(self.centers), self.step_duration
        self.interneurons, self.inhibition = add_interneurons(neurons, inverse_temperature, duration)
        self.ensemble, self.rates = add_classifiers(self.q_values, self.inhibition, inverse_temperature, duration)
        bursts = nengo.Node(KernelProcess(detect_bursts, count, count), label="bursts")
        connect_unfiltered((self.rates, bursts))
        return bursts
