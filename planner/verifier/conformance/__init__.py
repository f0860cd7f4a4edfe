"""Conformance checking: whether a recorded conversation is a run of one role, and which properties it breaks."""
