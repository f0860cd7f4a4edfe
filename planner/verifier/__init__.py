"""The verifier: a protocol, or a plan that follows it, to a verdict for each property. It trusts no planner."""
