"""The ways in which a message reaches a peer."""
