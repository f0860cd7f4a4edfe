"""Plain REST: the HTTP client that workflows and services share, and the transport of an imported service."""
