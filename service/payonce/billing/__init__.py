"""Subscriptions, usage budgets and price catalogs."""
