"""What a provider's settlement lines and payouts do to the books."""
