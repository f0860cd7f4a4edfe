"""Webhooks: their signatures, their reading as messages, and the inbox that brings each to its conversation."""
