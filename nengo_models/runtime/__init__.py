"""What runs any controller: the agent, its runner, checkpoints and run directories."""
