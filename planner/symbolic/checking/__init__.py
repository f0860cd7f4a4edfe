"""Model checking on the control-flow automaton: BMC, Horn clauses, pre-images and ranking functions."""
