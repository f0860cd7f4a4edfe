"""Capsules, environments and negotiation as nested transactions, after HELIOS."""
