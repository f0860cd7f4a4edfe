"""What a state implies without storing it: rules, the denials of a function's rivals, items, `count` and `sum`."""
