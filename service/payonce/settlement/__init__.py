"""Our payments against the provider's files and the bank's. Start at `run.py`."""
