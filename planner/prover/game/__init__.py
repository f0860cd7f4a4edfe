"""Planning as a two-player game between the agent and its peers."""
