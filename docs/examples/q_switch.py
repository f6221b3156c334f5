"""Use QSwitchEnsemble alone: it learns the outcome, between 0 and 1, that follows each of four cues."""

import nengo
import numpy as np

import nengo_rl

STEP_DURATION = 0.125
outcomes = np.array([0.2, 0.8, 0.4, 0.6])
cue_count = len(outcomes)

with nengo.Network(seed=0) as model:
    # With this gain and bias, a neuron's input is its probability of a spike in a frame.
    cells = nengo.Ensemble(
        cue_count,
        1,
        neuron_type=nengo_rl.BernoulliSpiking(STEP_DURATION),
        gain=np.ones(cue_count),
        bias=np.zeros(cue_count),
    )
    pfc = nengo_rl.QSwitchEnsemble(cells.neurons, extent=1.0, step_duration=STEP_DURATION, learning_rate=0.1)
    cues = nengo.Node(nengo.processes.PresentInput(np.eye(cue_count), STEP_DURATION))
    # Each frame is a whole trial: [is_trial_start, is_trial_end, outcome].
    trials = nengo.Node(nengo.processes.PresentInput([[1, 1, outcome] for outcome in outcomes], STEP_DURATION))
    nengo.Connection(cues, cells.neurons, synapse=None)
    nengo.Connection(trials, pfc.trial, synapse=None)
    probe = nengo.Probe(pfc.target)

with nengo_rl.Simulator(model, dt=STEP_DURATION, progress_bar=False) as simulator:
    simulator.run_steps(200 * cue_count)

predictions = simulator.data[probe].reshape(-1, cue_count)
print("Outcomes:", outcomes, "first predictions:", predictions[0].round(2), "last:", predictions[-1].round(2))
