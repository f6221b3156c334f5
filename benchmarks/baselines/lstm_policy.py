"""Recurrent PPO's policy, with the same outputs and gradients in less time."""

from typing import Any

from sb3_contrib.ppo_recurrent import MlpLstmPolicy


class SequenceLstmPolicy(MlpLstmPolicy):
    """Passes a whole minibatch to the LSTM in one call.

    The base class makes one call per time step if the minibatch contains the start of an episode. The
    rollout buffer begins a new sequence at each start, so it suffices to clear the initial states.
    """

    @staticmethod
    def _process_sequence(features: Any, lstm_states: Any, episode_starts: Any, lstm: Any) -> Any:
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1).clone()
        lstm_states = tuple((1 - starts[:, :1]) * state for state in lstm_states)
        starts[:, 0] = 0
        return MlpLstmPolicy._process_sequence(features, lstm_states, starts, lstm)
