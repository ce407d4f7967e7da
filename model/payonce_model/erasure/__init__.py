"""Erasing a customer: why it is refused, and what each kind of record becomes."""
