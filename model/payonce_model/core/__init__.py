"""What every feature's decisions share. Start at `draft.py`."""
