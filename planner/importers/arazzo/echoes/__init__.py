"""Which fields of a response may echo what its service was sent, and which are trusted to be `fresh`."""
