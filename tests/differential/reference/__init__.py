"""A second, naive reading of the language, which shares no logic with `planner.model`.

The verifier steps the model's own code, so a misreading there would fool both. This one is slow and plain:
it counts through every value and writes out every belief.
"""
