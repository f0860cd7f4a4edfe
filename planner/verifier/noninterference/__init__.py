"""`hides` as noninterference: an observer sees the same set of runs for every value of the secret."""
