"""A simulated provider with books, keys and timers of its own, which misbehaves on request."""
