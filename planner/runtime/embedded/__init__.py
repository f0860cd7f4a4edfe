"""What `planner.Runtime` is made of: the host of its conversations, its ASGI side and its telemetry."""
