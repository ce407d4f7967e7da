from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from payonce_model.instants import Instant
from payonce_model.payments.calls import Answer, Request
from payonce_model.payments.observations import Observation
from payonce_model.payments.policy import Traits


@dataclass(frozen=True, slots=True)
class WebhookEvent:
    id: str
    seen: Observation | None  # None for a type that we do not handle


class Provider(Protocol):
    """An adapter makes one try at each call. An exception from it counts as Unknown."""

    @property
    def traits(self) -> Traits: ...

    async def send(self, request: Request) -> Answer: ...

    async def look_up(self, payment_id: str, charge_ids: tuple[str, ...]) -> Answer: ...

    async def read_webhook(
        self, body: bytes, headers: Mapping[str, str], now: Instant
    ) -> WebhookEvent:
        """Raises a Problem unless the signature holds; parses nothing until it does."""
