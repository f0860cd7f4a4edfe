"""One conversation as a pure state machine, with the gate that each message must pass. No I/O."""
