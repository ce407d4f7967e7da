"""What may happen to money. Pure: no I/O, clock, randomness or async."""
