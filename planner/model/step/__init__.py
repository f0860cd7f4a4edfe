"""The small-step semantics: the one step function that the prover, the verifier and the runtime share."""
