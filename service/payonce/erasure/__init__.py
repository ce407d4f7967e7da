"""Erasing a customer's personal data. docs/erasure.md says what goes and what stays."""
