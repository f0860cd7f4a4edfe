"""The meaning of the language. Pure: no I/O and no third-party import."""
