"""Other formats, compiled to spec text."""
