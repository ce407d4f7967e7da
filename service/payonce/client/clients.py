"""The two clients, and their methods that poll: waiting for an outcome, and following events."""

import time
from collections.abc import Callable, Mapping
from functools import cached_property
from ssl import SSLContext
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

from payonce.client import resources
from payonce.client.calls import (
    Item,
    Items,
    Page,
    Pause,
    Request,
    Steps,
    asked_pause,
    build,
    is_transient,
    log,
    pauses,
    read,
    send,
)
from payonce.client.drivers import Awaiting, Blocking
from payonce.client.errors import ApiError, NoAnswer, StillPending
from payonce.client.groups import D, call, listing
from payonce.client.types import Event, EventType, Payment, Refund

T = TypeVar("T", Payment, Refund)

WAIT_SECONDS = 120.0


class Payments(resources.PaymentsApi[D]):
    @call
    def wait(self, payment_id: str, *, timeout: float = WAIT_SECONDS) -> Steps[Payment]:
        """Read a payment until the provider has answered its charge, capture or cancellation.

        Raises StillPending after `timeout` seconds. A bank debit can be processing for days.
        """
        return _poll(
            build("GET /payments/{payment_id}", {"payment_id": payment_id}),
            Payment,
            lambda payment: payment.state == "processing" or payment.pending_action is not None,
            timeout,
            self._driver.retry_for,
        )


class Refunds(resources.RefundsApi[D]):
    @call
    def wait(self, refund_id: str, *, timeout: float = WAIT_SECONDS) -> Steps[Refund]:
        """Read a refund until it is not pending. Raises StillPending after `timeout` seconds."""
        return _poll(
            build("GET /refunds/{refund_id}", {"refund_id": refund_id}),
            Refund,
            lambda refund: refund.state == "pending",
            timeout,
            self._driver.retry_for,
        )


def _poll(
    get: Request, kind: type[T], is_pending: Callable[[T], bool], timeout: float, retry_for: float
) -> Steps[T]:
    """Once it has seen the object pending, an outage is only more waiting. An error raised then
    could be taken for the payment's failure."""
    deadline, backoff = time.monotonic() + timeout, pauses(0.1, 2)
    latest: T = yield from send(get, kind, min(retry_for, timeout))
    failure = None
    while is_pending(latest):
        asked, left = asked_pause(failure), deadline - time.monotonic()
        if left <= asked:
            message = f"{latest.id} has no outcome within {timeout:g} s. Its money may yet move."
            raise StillPending(message, latest) from failure
        yield Pause(min(asked + next(backoff), left))
        try:
            latest, failure = (yield from send(get, kind, 0)), None
        except (ApiError, NoAnswer) as error:
            if not is_transient(error):
                raise
            failure = error
    return latest


class Events(resources.EventsApi[D]):
    @listing
    def follow(
        self,
        *,
        starting_after: str | None = None,
        type: EventType | None = None,
        payment_id: str | None = None,
        object_id: str | None = None,
        poll_seconds: float = 1.0,
    ) -> Items[Event]:
        """Every event after this one, or from the first: in order, once each, and without end.

        Once it has reached the server it outlasts any outage, and logs a warning meanwhile.
        """
        query = {"type": type, "payment_id": payment_id, "object_id": object_id}
        query |= {"order": "oldest_first", "starting_after": starting_after}
        page = yield from self._send("GET /events", Page, query)
        while True:
            for fields in page.data:
                query["starting_after"] = fields["id"]
                yield Item(read(fields, Event))
            if not (page.has_more and page.data):
                yield Pause(poll_seconds)
            try:
                page = yield from self._send("GET /events", Page, query)
            except (ApiError, NoAnswer) as error:
                if not is_transient(error):
                    raise
                log.warning("The event feed cannot be read, and will be tried again: %s", error)
                page = Page([])
                yield Pause(asked_pause(error))


class _Client(resources.Resources[D]):
    _driver_class: type[D]

    def __init__(
        self,
        base_url: str,
        api_key: str,
        *,
        timeout: float | None = None,
        retry_for: float = 30.0,
        ssl_context: SSLContext | None = None,
        proxy: str | None = None,
    ) -> None:
        """`timeout` is how many seconds an attempt waits for the server: by default 30, or 600 for
        a reconciliation, a report or an export. Attempts go on for `retry_for` seconds after the
        first fails; 0 means one attempt.
        """
        driver = self._driver_class(base_url, api_key, timeout, retry_for, ssl_context, proxy)
        super().__init__(driver)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._driver.base_url!r})"

    @cached_property
    def payments(self) -> Payments[D]:
        return Payments(self._driver)

    @cached_property
    def refunds(self) -> Refunds[D]:
        return Refunds(self._driver)

    @cached_property
    def events(self) -> Events[D]:
        return Events(self._driver)

    @call
    def request(
        self,
        method: Literal["GET", "POST", "DELETE"],
        path: str,
        fields: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
    ) -> Steps[dict[str, Any]]:
        """For a route or field that only a newer server has: plain JSON, with the same retries.

        `fields` is the body of a POST, and otherwise the query.
        """
        if method not in ("GET", "POST", "DELETE"):
            raise ValueError("`method` is GET, POST or DELETE.")
        if not path.startswith("/") or "?" in path:
            raise ValueError("`path` begins with a slash, and its query goes in `fields`.")
        key = {} if idempotency_key is None else {"idempotency_key": idempotency_key}
        return self._send(f"{method} {quote(path, safe='/%')}", dict, {**(fields or {}), **key})


class Client(_Client[Blocking]):
    """The API, by blocking calls. Make one, and share it among your threads."""

    _driver_class = Blocking

    def close(self) -> None:
        """Closes the idle connections. A later call opens another."""
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_Client[Awaiting]):
    """The same, for asyncio: `await` a call, and loop over a list with `async for`."""

    _driver_class = Awaiting

    async def close(self) -> None:
        """Closes this event loop's connections. A later call opens another."""
        await self._driver.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
