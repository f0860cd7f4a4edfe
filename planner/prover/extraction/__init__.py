"""From winning regions to a plan: a strategy, its guards and registers, and its minimization."""
