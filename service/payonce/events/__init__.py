"""The event feed, and its delivery to merchants' endpoints. Start at `dispatcher.py`."""
