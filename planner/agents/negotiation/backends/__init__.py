"""What answers a capsule's queries: a SQLite database, Python functions or an HTTP service."""
