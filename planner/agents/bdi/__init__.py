"""Belief-desire-intention (BDI) agents: reactions, abductive decisions, deliberation and intentions."""
