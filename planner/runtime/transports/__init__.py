"""Transports: each makes one attempt at a call to a peer or a Python function, and says how it ended."""
