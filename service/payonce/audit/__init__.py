"""Checks a real database against the spec's invariants and against itself. Start at `run.py`."""
