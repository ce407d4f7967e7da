"""Payment links: addresses at which a customer pays, or saves a method."""
