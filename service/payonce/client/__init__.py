"""The Python client of the API. It imports nothing of the server."""

from payonce.client import errors, types
from payonce.client.clients import AsyncClient, Client
from payonce.client.errors import (
    ApiError,
    InvalidDelivery,
    NoAnswer,
    OutcomeUnknown,
    PayonceError,
    StillPending,
)
from payonce.client.webhooks import verify_event

__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "InvalidDelivery",
    "NoAnswer",
    "OutcomeUnknown",
    "PayonceError",
    "StillPending",
    "errors",
    "types",
    "verify_event",
]
