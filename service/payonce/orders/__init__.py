"""Products, promotions, wallets, orders and returns."""
