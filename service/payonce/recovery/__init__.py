"""Catching up with the provider, and the hold after a restore. Start at `watch.py`."""
