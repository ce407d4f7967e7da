"""What stands behind the pytest fixture `payonce_server`."""
