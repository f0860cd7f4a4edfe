"""What a state implies without storing it: the denials of a function's rivals, and `count` and `sum`."""
