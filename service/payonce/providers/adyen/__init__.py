"""The Adyen adapter; start at adapter.py."""
