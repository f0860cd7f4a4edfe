"""The intermediate representation (IR) of values and requests, which the proof and the runtime both use."""
