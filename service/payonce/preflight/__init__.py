"""Checks of a merchant's provider, made through its adapter and without the merchant's database."""
