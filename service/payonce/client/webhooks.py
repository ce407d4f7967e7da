"""Checking a delivery to your endpoint."""

from collections.abc import Sequence
from json import JSONDecodeError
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
    if not secrets or not all(isinstance(s, str) and s.removeprefix("whsec_") for s in secrets):
        raise ValueError("`secret` is empty, or no string. It is in `endpoints.create`'s answer.")
    for webhook in [Webhook(each) for each in secrets]:
        try:
            event = webhook.verify(body, dict(headers.items()))
        # Anybody can send a header that is not text, and it must not become the handler's 500.
        except (WebhookVerificationError, UnicodeError, JSONDecodeError) as error:
            reason = str(error)
        else:
            if isinstance(event, dict) and {"id", "type", "data"} <= event.keys():
                return cast(Event, read(event, Event))
            raise InvalidDelivery("The delivery is signed, but is no event.")
    raise InvalidDelivery(f"The delivery is not genuine: {reason}")
