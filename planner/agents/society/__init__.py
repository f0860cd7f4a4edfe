"""Several agents run together, under one scheduler and one journal."""
