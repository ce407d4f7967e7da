"""The Stripe adapter; start at adapter.py. The SDK is slow to import, so this imports nothing."""
