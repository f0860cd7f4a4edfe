"""The operations on lists, maps and texts, for real values and for unknown ones."""
