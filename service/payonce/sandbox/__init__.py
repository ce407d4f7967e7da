"""The routes that play the simulated provider's side, here or in a process of its own."""
