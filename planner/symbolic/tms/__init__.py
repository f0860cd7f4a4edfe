"""Truth maintenance: a network of justifications, and the best set of assumptions by MaxSAT."""
