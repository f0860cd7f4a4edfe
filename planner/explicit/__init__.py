"""The explicit-state engine: grounds a finite query to a task of `planner.search`, and reads the results back."""
