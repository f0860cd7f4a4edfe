"""How a proof holds lists, maps and texts that it does not know."""
