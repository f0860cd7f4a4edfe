"""The abstract syntax of a spec, as the parser builds it."""
