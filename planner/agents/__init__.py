"""Agents beyond one plan: societies of several, negotiation, and agents that react, decide and plan again."""
