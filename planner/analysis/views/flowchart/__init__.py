"""The flowchart of a protocol or a plan: what runs can do, behind the tests that lead there, with loops folded."""
