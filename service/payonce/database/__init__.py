"""Atomic, durable writes and reads on SQLite or PostgreSQL. Knows nothing of payments."""
