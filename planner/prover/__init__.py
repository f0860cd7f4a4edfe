"""The planner: it solves a game on the query's automaton by regression, and extracts a plan from a winning strategy."""
