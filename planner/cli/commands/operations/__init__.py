"""The commands that an operator runs: servers, workers, and the upkeep of a journal."""
