"""The control-flow automaton (CFA) of a query, built by symbolic execution, and its abstraction of facts."""
