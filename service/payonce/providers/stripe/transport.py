"""Requests to Stripe: one try each, to one address, at one API version, under its rate limit."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import stripe
import stripe._util
from yarl import URL

from payonce.clock import to_instant
from payonce.codec import decode
from payonce.providers.port import IncompleteListing
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import (
    MAX_ANSWER_BYTES,
    AnswerTooLarge,
    ConnectionLost,
    retry_after,
)
from payonce.providers.stripe.objects import Item, ListPage, Object
from payonce_model.core.time import SECOND, Duration, Instant

T = TypeVar("T")

API_VERSION = "2026-12-16.endive"
PAGE_SIZE = 100
# Short, because a call on a connection that the other side has just closed ends as unknown.
IDLE_CONNECTION_SECONDS = 5

# Stripe allows an account 100 requests a second, and a sandbox 25.
LIVE_READS_PER_SECOND = 25
TEST_READS_PER_SECOND = 10
# Background work starts only while all requests together stay under this rate.
LIVE_BUSY_RATE = 75
TEST_BUSY_RATE = 18
# After a rate limit, background work waits until a customer's payment has had all its retries.
BACKGROUND_PAUSES = 4


class WrongAddress(Exception):
    """The SDK asked for an address other than the configured one. Nothing was sent."""


class GuardedClient(stripe.HTTPClient):
    """Replaces the SDK's client, which follows redirects and gives all network errors one class."""

    name = "aiohttp"

    def __init__(self, api_base: str, timeout: Duration, proxy_url: str | None = None) -> None:
        super().__init__()
        self._prefix = f"{api_base}/v1/"
        self._seconds = timeout / SECOND
        self._proxy_url = proxy_url
        self._tls = ssl.create_default_context(cafile=stripe.ca_bundle_path)
        self._session: aiohttp.ClientSession | None = None

    async def request_async(
        self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None
    ) -> tuple[bytes, int, Mapping[str, str]]:
        if not url.startswith(self._prefix):
            raise WrongAddress
        # A session can be made only inside the running event loop.
        self._session = self._session or self._new_session()
        async with self._session.request(
            method, URL(url, encoded=True), headers=headers, data=post_data, allow_redirects=False
        ) as response:
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise AnswerTooLarge
            return bytes(body), response.status, response.headers

    async def close_async(self) -> None:
        if self._session:
            await self._session.close()

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=self._tls, limit=0, keepalive_timeout=IDLE_CONNECTION_SECONDS
            ),
            # Giving up on a connection before the caller does keeps that a known outcome.
            timeout=aiohttp.ClientTimeout(total=self._seconds, connect=self._seconds / 2),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_without_retry],
            proxy=self._proxy_url,
            trust_env=False,
        )


async def _without_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends a GET again if its connection breaks, but not after an error of ours."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise ConnectionLost from error


class RateLimiter:
    """Lets a burst through at once, and spaces out the rest, first come first served."""

    def __init__(self, per_second: int, burst_seconds: float = 1) -> None:
        self._gap = 1 / per_second
        self._burst_seconds = burst_seconds
        self._next_at = self._resume_at = float("-inf")
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        # A turn is spent only once it has come, so a caller that gives up delays nobody.
        clock = asyncio.get_running_loop().time
        async with self._queue:
            due_at = max(self._next_at, self._resume_at)
            while due_at > clock():
                await asyncio.sleep(due_at - clock())
                if self._resume_at <= due_at:
                    break
                due_at = self._resume_at
            self.count()

    def count(self) -> None:
        """Takes a turn without waiting. Such turns delay a waiting caller by a second at most."""
        now = asyncio.get_running_loop().time()
        earliest = max(self._next_at, self._resume_at, now - self._burst_seconds)
        self._next_at = min(earliest + self._gap, now + 1)

    def back_off(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, asyncio.get_running_loop().time() + seconds)


class Transport:
    def __init__(self, account: Account, timeout: Duration) -> None:
        _silence_sdk()
        base = str(URL(account.api_base).origin())
        self._merchant_id = account.merchant_id
        self._account_id: str | None = None
        self._date: str | None = None
        self._http = GuardedClient(base, timeout, account.proxy)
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
        with suppress(ValueError, TypeError):
            return to_instant(parsedate_to_datetime(self._date or ""))
        return None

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
        self._date = response.headers.get("date")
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
