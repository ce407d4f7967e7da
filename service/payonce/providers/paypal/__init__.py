"""PayPal, through its REST APIs. Start at `adapter.py`."""
