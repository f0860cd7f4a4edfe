"""The commands for writing a spec."""
