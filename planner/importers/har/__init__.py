"""Reads a HAR file (HTTP Archive) as calls to the services of a spec."""
