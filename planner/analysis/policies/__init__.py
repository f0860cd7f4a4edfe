"""Proofs about a guard's policy: its properties, its needless rules and tools, and what stays within reach."""
