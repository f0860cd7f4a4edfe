"""What a proof did not cover, and the one place where that qualifies a verdict."""
