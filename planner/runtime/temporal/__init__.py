"""Conversations on many machines. Temporal keeps the entries, and its workers run the same engine as `run`."""
