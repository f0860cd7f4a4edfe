"""Carries out proved plans: a pure conversation core, and the journal, transports and engines around it."""
