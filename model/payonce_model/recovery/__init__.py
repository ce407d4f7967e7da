"""Catching up with the provider, after a restore or to move in. Start at `catching_up.py`."""
