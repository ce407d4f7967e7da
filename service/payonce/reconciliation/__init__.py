"""Our payments against the provider's files. Nothing here changes a payment."""
