"""Carries out the messages of imported services: operations over REST, and tools over MCP."""
