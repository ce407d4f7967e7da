"""Payments, refunds, disputes and the ledger."""
