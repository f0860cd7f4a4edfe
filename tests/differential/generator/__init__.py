"""Small random specs, as text. Each seed turns on a few features, so that they meet in many combinations."""
