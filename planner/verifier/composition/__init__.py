"""Model checking of several roles together, as communicating machines with a FIFO channel from each to each."""
