"""Subscriptions and usage budgets. Start at `renewing.py` and `reservations.py`."""
