"""A simulated provider that misbehaves on request. charges.py explains how it works."""
