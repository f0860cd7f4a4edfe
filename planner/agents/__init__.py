"""What agents do beside one plan: living together, negotiating, reacting and deciding."""
