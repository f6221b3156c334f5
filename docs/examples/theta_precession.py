"""Let STQN learn, and then probe its spikes at 1 ms to show theta phase precession."""

import matplotlib.pyplot as plt
import nengo

import nengo_rl
from nengo_rl import figures

agent = nengo_rl.Agent("nengo_rl/PongMidHard-v0", model="stqn", preset="paper")
agent.train(30_000)

with nengo.Network(seed=0) as model:
    environment = nengo_rl.GymnasiumNetwork(agent.config.env_id, step_duration=0.125)
    stqn = nengo_rl.STQN(environment, agent.config)
    spikes = nengo.Probe(stqn.theta.spikes)
    stimulus = nengo.Probe(stqn.theta.stimulus)

with nengo_rl.Simulator(model, dt=0.001, progress_bar=False) as simulator:
    signals = stqn.get_state_signals(simulator.model)
    simulator.write_signals({signals[name]: value for name, value in agent.state.items()})
    simulator.run(5)

times, centers = simulator.trange(), stqn.place_cells.centers
figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
figures.plot_successor_field(agent.state["successors"], centers, (80, 160), axes=axes[0])
figures.plot_spike_raster(times[:2500], simulator.data[spikes][:2500], axes=axes[1])
figures.plot_phase_precession(times, simulator.data[spikes], simulator.data[stimulus], centers, axes=axes[2])
figure.savefig("theta_precession.png")
print("Spikes:", (simulator.data[spikes] > 0).sum())
