"""Collections whose versions share their content, so that a step of a long run copies little."""
