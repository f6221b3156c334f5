"""An actor-critic with a memory of its recent observations."""

import nengo
import numpy as np

import nengo_rl


class MemoryController(nengo_rl.Controller):
    def __init__(self, spec, seed, *, retention: float = 0.8, neuron_count: int = 1000):
        super().__init__(spec, seed)
        size = spec.observation_size
        with self:
            # memory = retention * (previous memory) + observation; synapse=0 is a delay of one step.
            self.memory = nengo.Node(size_in=size)
            nengo.Connection(self.observation, self.memory, synapse=None)
            nengo.Connection(self.memory, self.memory, transform=retention, synapse=0)

            self.encoder = nengo_rl.GridCellEncoder(2 * size, neuron_count=neuron_count)
            nengo.Connection(self.observation, self.encoder.input[:size], synapse=None)
            nengo.Connection(self.memory, self.encoder.input[size:], synapse=None)

            self.actor_critic = nengo_rl.ActorCritic(
                self.encoder.neurons, spec.action_space, step_duration=spec.step_duration
            )
            self.actor_critic.connect_ports(self)


if __name__ == "__main__":
    agent = nengo_rl.Agent("nengo_rl/TMaze-v0", model=MemoryController, retention=0.9)
    agent.train(10_000)
    agent.save("memory.npz")
    returns = nengo_rl.Agent.load("memory.npz").evaluate(50, deterministic=True)
    print(f"Mean return {np.mean(returns):.2f}; learned state: {list(agent.state)}")
