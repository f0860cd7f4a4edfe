"""Quantified inductive invariants, which prove loops that keep facts for any number of rounds and keys."""
