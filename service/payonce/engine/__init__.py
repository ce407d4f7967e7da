"""Load, decide, commit, call. Start at `loop.py`."""
