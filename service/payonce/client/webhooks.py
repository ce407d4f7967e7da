"""Checking a delivery to your endpoint."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

from standardwebhooks import Webhook, WebhookVerificationError

from payonce.client.calls import read
from payonce.client.errors import InvalidDelivery
from payonce.client.types import Event


class Headers(Protocol):
    """A dict, or any framework's headers."""

    def items(self) -> Any: ...


def verify_event(body: bytes | str, headers: Headers, secret: str | Sequence[str]) -> Event:
    """The event in a delivery, or InvalidDelivery. Pass the body as it arrived, before any parsing.

    While you change an endpoint's secret, pass both.
    """
    secrets = [secret] if isinstance(secret, str) else secret
    if not secrets or not all(secrets):
        raise ValueError("`secret` is empty. It is in the answer to `endpoints.create`.")
    for each in secrets:
        try:
            event = Webhook(each).verify(body, dict(headers.items()))
        except WebhookVerificationError as error:
            reason = str(error)
        else:
            return cast(Event, read(event, Event))
    raise InvalidDelivery(f"The delivery is not genuine: {reason}")
