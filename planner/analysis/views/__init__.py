"""What pictures and reports show, as data."""
