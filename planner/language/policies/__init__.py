"""Specs that guard a model's calls: their checks, and the laws and the program that stand behind `any_calls`."""
