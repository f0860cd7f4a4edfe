"""What a workflow may not exceed. docs/reference/arazzo.md states each."""

SCHEMA_PARTS = 20_000  # of a workflow's inputs, once every `$ref` is followed
STEPS = 1_000  # a nested workflow counts once for each step that calls it
VARIABLES = 100_000  # that steps hand on to later steps, summed over the steps
CONDITION_CHARACTERS = 2_000
PAUSE_SECONDS = 86_400
REGEX_SECONDS = 1.0
