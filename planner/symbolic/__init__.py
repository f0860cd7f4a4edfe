"""A query as a finite graph over symbols, and the questions that z3 answers about it."""
