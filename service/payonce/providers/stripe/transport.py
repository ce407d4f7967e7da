"""Requests to Stripe: one try each, to one address, at one API version."""

import logging
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Any, TypeVar

import httpx
import stripe
import stripe._util

from payonce.codec import decode
from payonce.providers.port import IncompleteListing
from payonce.providers.stripe import pacing
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.objects import Item, Page
from payonce_model.instants import SECOND, Duration

T = TypeVar("T")

API_VERSION = "2026-12-16.endive"
PAGE_SIZE = 100


class WrongAddress(Exception):
    """The SDK asked for an address other than the configured one. Nothing was sent."""


class GuardedClient(stripe.HTTPClient):
    """The SDK's own clients obey proxy variables, and give every network error one class."""

    name = "httpx"

    def __init__(self, api_base: str, timeout: Duration) -> None:
        super().__init__()
        self._prefix = f"{api_base}/v1/"
        seconds = timeout / SECOND
        self._client = httpx.AsyncClient(
            verify=ssl.create_default_context(cafile=stripe.ca_bundle_path),
            # Giving up on a connection before the caller does keeps that a known outcome.
            timeout=httpx.Timeout(seconds, connect=seconds / 2),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=16),
            follow_redirects=False,
            trust_env=False,
        )

    async def request_async(
        self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None
    ) -> tuple[bytes, int, Mapping[str, str]]:
        if not url.startswith(self._prefix):
            raise WrongAddress
        response = await self._client.request(method, url, headers=headers, content=post_data)
        return response.content, response.status_code, response.headers

    async def close_async(self) -> None:
        await self._client.aclose()


class Transport:
    def __init__(self, account: Account, timeout: Duration) -> None:
        _silence_sdk()
        base = account.api_base.rstrip("/")
        self._merchant_id = account.merchant_id
        self._http = GuardedClient(base, timeout)
        self._sdk = stripe.StripeClient(
            account.api_key,
            stripe_version=API_VERSION,
            # Any that is left out points at the real Stripe.
            base_addresses={"api": base, "connect": base, "files": base, "meter_events": base},
            max_network_retries=0,
            http_client=self._http,
        )
        self._pace = pacing.Pace(
            pacing.LIVE_READS_PER_SECOND if account.is_live else pacing.TEST_READS_PER_SECOND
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
        """An urgent read is part of a send, and does not wait its turn."""
        if not urgent:
            await self._pace.wait()
        return decode((await self._request("get", path, params)).body, kind)

    async def each(self, path: str, kind: type[Item], **params: Any) -> AsyncIterator[Item]:
        """Every item of a list, newest first. It ends only where Stripe says that the list does."""
        page_kind: Any = Page[kind]  # type: ignore[valid-type]
        cursors: set[str] = set()
        while True:
            page: Page[Item] = await self.get(path, page_kind, limit=PAGE_SIZE, **params)
            if any(item.id in cursors for item in page.data) or (page.has_more and not page.data):
                raise IncompleteListing(f"Stripe's pages of {path} do not follow one another.")
            for item in page.data:
                yield item
            if not page.has_more:
                return
            params["starting_after"] = page.data[-1].id
            cursors.add(page.data[-1].id)

    async def close(self) -> None:
        await self._http.close_async()

    async def _request(
        self, method: str, path: str, params: Mapping[str, Any]
    ) -> stripe.StripeResponse:
        try:
            response: stripe.StripeResponse = await self._sdk.raw_request_async(
                method, f"/v1/{path}", **params
            )
        except stripe.RateLimitError:
            self._pace.back_off()
            raise
        return response


def is_replay(headers: Mapping[str, str] | None) -> bool:
    return "true" in httpx.Headers(headers).get_list("idempotent-replayed")


def _silence_sdk() -> None:
    """The SDK has these switches only for the whole process."""
    stripe.enable_telemetry = False
    # Its log holds whole responses, and so client secrets.
    stripe._util.STRIPE_LOG = None
    logging.getLogger("stripe").disabled = True
