"""`hides` in a system: whatever the observers can see under one value of a secret, they can see under any other."""
