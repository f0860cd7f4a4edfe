"""The goal-directed planner: it regresses the properties through the clauses, and reads a plan off what is left."""
