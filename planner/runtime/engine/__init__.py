"""The engine that drives conversations on one machine, and recovers them after a crash."""
