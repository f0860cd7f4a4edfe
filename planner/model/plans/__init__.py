"""Conditional plans: their graph, and the one interpreter that follows it."""
