"""What needs the planner and the verifier together, and plan files."""
