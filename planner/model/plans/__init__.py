"""Conditional plans: their graph, and how it is followed on symbolic and on ground values."""
