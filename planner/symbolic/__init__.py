"""Symbolic execution of a query into a finite automaton, and the model checking that works on it."""
