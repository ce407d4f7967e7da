"""The schema, its migrations, and the SQLite and PostgreSQL drivers."""
