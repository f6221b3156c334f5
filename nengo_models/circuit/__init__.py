"""The actor-critic as a circuit of spiking neurons. See docs/circuit.md."""
