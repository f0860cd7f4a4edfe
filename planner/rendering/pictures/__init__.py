"""Plans, protocols and runs as graphs and sequence diagrams."""
