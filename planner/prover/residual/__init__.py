"""Partial evaluation of a program into a plan that makes the program's own tests."""
