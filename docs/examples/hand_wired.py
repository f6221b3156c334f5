"""Wire an environment, grid cells and an actor-critic by hand, and plot what they do."""

import matplotlib.pyplot as plt
import nengo

import nengo_rl
from nengo_rl.figures import plot_spike_raster

with nengo.Network(seed=0) as model:
    environment = nengo_rl.GymnasiumNetwork("CartPole-v1")
    encoder = nengo_rl.GridCellEncoder(environment.dimensions)
    agent = nengo_rl.ActorCritic(encoder.neurons, environment.action_space)
    nengo.Connection(environment.observation, encoder.input, synapse=None)
    nengo.Connection(environment.feedback, agent.feedback, synapse=None)
    nengo.Connection(agent.action, environment.action, synapse=None)

    spikes = nengo.Probe(encoder.neurons[::20])
    td_error = nengo.Probe(agent.td_error)

# With dt = 0.05, one time step is one environment step. dt = 0.001 resolves single spikes.
with nengo_rl.Simulator(model, dt=0.05, progress_bar=False) as simulator:
    simulator.run(200)

figure, axes = plt.subplots(3, figsize=(8, 8), layout="constrained")
plot_spike_raster(simulator.trange(), simulator.data[spikes], axes=axes[0])
axes[1].plot(simulator.trange(), simulator.data[td_error], linewidth=0.5)
axes[1].set(xlabel="Time (s)", ylabel="TD error")
axes[2].plot(environment.episode_returns)
axes[2].set(xlabel="Episode", ylabel="Return")
figure.savefig("hand_wired.png")
print("Last returns:", environment.episode_returns[-5:])
