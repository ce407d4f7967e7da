"""Requests to Stripe: one try each, to one address, at one API version, under its rate limit."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import stripe
import stripe._util

from payonce.codec import decode
from payonce.providers.addresses import origin_of
from payonce.providers.port import IncompleteListing
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import (
    retry_after,
)
from payonce.providers.stripe.objects import Item, ListPage, Object
from payonce.providers.transport import ClosedClient, RateLimiter, provider_time
from payonce_model.core.time import SECOND, Duration, Instant

T = TypeVar("T")

API_VERSION = "2026-12-16.endive"
PAGE_SIZE = 100

# Stripe allows an account 100 requests a second, and a sandbox 25.
LIVE_READS_PER_SECOND = 25
TEST_READS_PER_SECOND = 10
# Background work starts only while all requests together stay under this rate.
LIVE_BUSY_RATE = 75
TEST_BUSY_RATE = 18
# After a rate limit, background work waits until a customer's payment has had all its retries.
BACKGROUND_PAUSES = 4


class GuardedClient(stripe.HTTPClient):
    """Replaces the SDK's client, which follows redirects and gives all network errors one class."""

    name = "aiohttp"

    def __init__(self, api_base: str, timeout: Duration, proxy_url: str | None = None) -> None:
        super().__init__()
        self._client = ClosedClient(f"{api_base}/v1/", timeout, proxy_url)

    async def request_async(
        self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None
    ) -> tuple[bytes, int, Mapping[str, str]]:
        return await self._client.request(method, url, headers, post_data)

    async def close_async(self) -> None:
        await self._client.close()


class Transport:
    def __init__(self, account: Account, timeout: Duration) -> None:
        _silence_sdk()
        base = origin_of(account.api_base)
        self._merchant_id = account.merchant_id
        self._account_id: str | None = None
        self._latest_headers: Mapping[str, str] = {}
        self._http = GuardedClient(base, timeout, account.proxy_url)
        self._sdk = stripe.StripeClient(
            account.api_key,
            stripe_version=API_VERSION,
            # Any that is left out points at the real Stripe.
            base_addresses={"api": base, "connect": base, "files": base, "meter_events": base},
            max_network_retries=0,
            http_client=self._http,
        )
        self._reads = RateLimiter(
            LIVE_READS_PER_SECOND if account.is_live else TEST_READS_PER_SECOND
        )
        self.background = RateLimiter(
            LIVE_BUSY_RATE if account.is_live else TEST_BUSY_RATE, burst_seconds=0.2
        )

    async def post(
        self, path: str, kind: type[T], key: str, params: Mapping[str, Any]
    ) -> tuple[T, bool]:
        """The object, and whether it is a stored answer to an earlier attempt."""
        # Keys span the Stripe account, which other merchants and programs may be using too.
        scoped_key = f"payonce:{self._merchant_id}:{key}"
        response = await self._request("post", path, {**params, "idempotency_key": scoped_key})
        return decode(response.body, kind), is_replay(response.headers)

    async def get(self, path: str, kind: type[T], *, urgent: bool = False, **params: Any) -> T:
        """An urgent read is part of a call that moves money, so it is not rate limited."""
        if not urgent:
            await self._reads.wait()
        return decode((await self._request("get", path, params)).body, kind)

    async def each(self, path: str, kind: type[Item], **params: Any) -> AsyncIterator[Item]:
        """Every item of a list, newest first. It ends only where Stripe says that the list does."""
        page_kind: Any = ListPage[kind]  # type: ignore[valid-type]
        cursors: set[str] = set()
        while True:
            page: ListPage[Item] = await self.get(path, page_kind, limit=PAGE_SIZE, **params)
            if any(item.id in cursors for item in page.data) or (page.has_more and not page.data):
                raise IncompleteListing(f"Stripe's pages of {path} do not follow one another.")
            for item in page.data:
                yield item
            if not page.has_more:
                return
            params["starting_after"] = page.data[-1].id
            cursors.add(page.data[-1].id)

    @property
    def stripe_time(self) -> Instant | None:
        """From the Date header of the latest answer."""
        return provider_time(self._latest_headers)

    async def account_id(self) -> str | None:
        """None if Stripe is away or the key may not ask. A key never changes its account."""
        if self._account_id is None:
            with suppress(Exception):
                self._account_id = (await self.get("account", Object, urgent=True)).id
        return self._account_id

    async def close(self) -> None:
        await self._http.close_async()

    async def _request(
        self, method: str, path: str, params: Mapping[str, Any]
    ) -> stripe.StripeResponse:
        self.background.count()
        try:
            response: stripe.StripeResponse = await self._sdk.raw_request_async(
                method, f"/v1/{path}", **params
            )
        except stripe.RateLimitError as error:
            if pause := retry_after(error):
                self._reads.back_off(pause / SECOND)
                self.background.back_off(BACKGROUND_PAUSES * pause / SECOND)
            raise
        self._latest_headers = response.headers
        return response


def path_of(collection: str, object_id: str | None) -> str:
    assert object_id, "a two-step charge has its id before anything else is asked of it"
    return f"{collection}/{quote(object_id, safe='')}"


def is_replay(headers: Mapping[str, str] | None) -> bool:
    return (headers or {}).get("idempotent-replayed") == "true"


def _silence_sdk() -> None:
    """The SDK has these switches only for the whole process."""
    stripe.enable_telemetry = False
    # Its log holds whole responses, and so client secrets.
    stripe._util.STRIPE_LOG = None
    logging.getLogger("stripe").disabled = True
