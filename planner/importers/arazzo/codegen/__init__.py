"""From the control-flow graph to spec text."""
