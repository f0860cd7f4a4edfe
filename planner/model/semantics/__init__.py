"""What beliefs and conditions mean: KD45, belief revision, unification, provenance and information flow."""
