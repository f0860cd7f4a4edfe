"""The operations on records, lists, maps and texts, for real values and for unknown ones."""
