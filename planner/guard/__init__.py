"""The guard: holds the tool calls that a language model picks against a policy, live or in a transcript."""
