"""Recording of spikes, signals and weights, its files, and its export."""
