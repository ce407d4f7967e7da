"""What stands behind the pytest fixture `payonce_server`."""

from payonce.testing.fixture import PayonceServer

__all__ = ["PayonceServer"]
