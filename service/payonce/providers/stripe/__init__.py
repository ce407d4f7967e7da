"""Stripe as a provider. The SDK is slow to import, so this file imports nothing."""
