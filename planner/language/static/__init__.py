"""Static analyses of a theory: occurrences, taint, and read and write sets."""
