"""Fault localization: the tests and calls behind a counterexample's steps, and the one to look at first."""
