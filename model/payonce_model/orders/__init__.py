"""Products, promotions, wallets and orders. Start at `checkout.py`."""
