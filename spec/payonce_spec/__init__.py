"""What must be true, stated apart from how it is achieved."""
