"""Several roles together, over a FIFO channel from each party to each other."""
