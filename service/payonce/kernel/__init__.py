"""The one way in which anything changes. Start at `execute.py`."""
