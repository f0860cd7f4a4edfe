"""What the files of a workflow or a service may not exceed. arazzo.md and services.md in docs/reference state each."""

FILE_CHARACTERS = 50_000_000
NESTING = 200
ALIASED_VALUES = 1_000_000  # what YAML aliases may add to a file
FILES = 1_000
RESPONSE_BYTES = 10_000_000
RESPONSE_COMMAS = 200_000  # bounds the values of a response that a plan takes in as terms
