"""Requests to PayPal: to one address, with an access token, and each with one try."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, urlencode
from uuid import NAMESPACE_URL, uuid5

import msgspec
from msgspec import Struct

from payonce.clock import to_datetime
from payonce.codec import decode, encode
from payonce.providers.addresses import origin_of
from payonce.providers.paypal.account import Account
from payonce.providers.transport import (
    ClosedClient,
    Response,
    pause_after_limit,
    provider_time,
)
from payonce_model.core.time import SECOND, Duration, Instant

T = TypeVar("T")

ORDERS = "v2/checkout/orders"
AUTHORIZATIONS = "v2/payments/authorizations"
CAPTURES = "v2/payments/captures"
REFUNDS = "v2/payments/refunds"
DISPUTES = "v1/customer/disputes"
EVENTS = "v1/notifications/webhooks-events"

# A token is given up when this much of its life has passed.
TOKEN_USE = 0.9
_CODE = re.compile(r"[A-Za-z0-9_]{1,100}")


class _Detail(Struct):
    issue: str = ""


class _ErrorBody(Struct):
    name: str = ""
    error: str = ""  # in place of a name, where a token or a secret is refused
    debug_id: str = ""
    details: list[_Detail] | str = []


class PayPalError(Exception):
    """An answer that is no success. It keeps only codes, since messages can quote a request."""

    def __init__(self, response: Response) -> None:
        body = _ErrorBody()
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            body = decode(response.body, _ErrorBody)
        issue = body.details[0].issue if body.details and isinstance(body.details, list) else ""
        self.status = response.status
        # Without a name, the answer is not PayPal's own.
        self.name, self.issue, self.debug_id = (
            code if _CODE.fullmatch(code) else None
            for code in (body.name or body.error, issue, body.debug_id)
        )
        self.retry_after = pause_after_limit(response.headers) if self.status == 429 else 0


class NotSent(Exception):
    """What had to come before a request failed, so the request never left."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class _Token(Struct):
    access_token: str
    expires_in: int


class Transport:
    def __init__(self, account: Account, timeout: Duration) -> None:
        self.account = account
        self._base = f"{origin_of(account.api_base)}/"
        self._client = ClosedClient(self._base, timeout, account.proxy_url)
        self._token: str | None = None
        self._token_ends_at = 0.0
        self._token_lock = asyncio.Lock()
        # PayPal's time in its latest answer, and the event loop's when that came.
        self._dated: tuple[Instant, float] | None = None

    async def get(self, path: str, kind: type[T], query: Mapping[str, object] | str = "") -> T:
        query = query if isinstance(query, str) else urlencode(query)
        return decode(await self._authorized("GET", f"{path}?{query}" if query else path), kind)

    async def find(self, path: str, kind: type[T]) -> T | None:
        try:
            return await self.get(path, kind)
        except PayPalError as error:
            if is_missing(error):
                return None
            raise

    async def post(self, path: str, key: str, body: Mapping[str, Any] | None = None) -> bytes:
        # Request ids span the PayPal account, which other merchants and programs may use too.
        request_id = uuid5(NAMESPACE_URL, f"payonce:{self.account.merchant_id}:{key}")
        headers = {
            "Content-Type": "application/json",
            "PayPal-Request-Id": str(request_id),
            "Prefer": "return=representation",
        }
        content = None if body is None else encode(_without_nulls(body))
        return await self._authorized("POST", path, headers, content)

    async def delete(self, path: str) -> None:
        await self._authorized("DELETE", path)

    async def download(self, path: str) -> bytes:
        """Something public, which needs no token."""
        return await self._request("GET", path, {})

    async def now(self) -> Instant:
        """By PayPal's clock, which is what its lists go by."""
        await self.sign_in()
        assert self._dated, "HTTP requires a Date on every answer"
        said, heard_at = self._dated
        return said + round((asyncio.get_running_loop().time() - heard_at) * SECOND)

    async def sign_in(self) -> str:
        """Returns an access token. Callers that come together share one request for it."""
        clock = asyncio.get_running_loop().time
        async with self._token_lock:
            if self._token is None or clock() >= self._token_ends_at:
                secret = f"{self.account.client_id}:{self.account.client_secret}".encode()
                headers = {
                    "Authorization": f"Basic {b64encode(secret).decode()}",
                    "Content-Type": "application/x-www-form-urlencoded",
                }
                form = b"grant_type=client_credentials"
                try:
                    answer = await self._request("POST", "v1/oauth2/token", headers, form)
                    token = decode(answer, _Token)
                except Exception as error:
                    raise NotSent(error) from None
                self._token = token.access_token
                self._token_ends_at = clock() + TOKEN_USE * token.expires_in
            return self._token

    async def close(self) -> None:
        await self._client.close()

    async def _authorized(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> bytes:
        async def send(token: str) -> bytes:
            bearer = {"Authorization": f"Bearer {token}", **(headers or {})}
            return await self._request(method, path, bearer, body)

        token = await self.sign_in()
        try:
            return await send(token)
        except PayPalError as error:
            if error.status != 401 or error.name is None:
                raise
        # PayPal can end a token early. It did not act on the request, so this is still its one try.
        if self._token == token:
            self._token = None
        return await send(await self.sign_in())

    async def _request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> bytes:
        response = await self._client.request(method, self._base + path, headers, body)
        if said := provider_time(response.headers):
            self._dated = said, asyncio.get_running_loop().time()
        if not 200 <= response.status < 300:
            raise PayPalError(response)
        return response.body


def is_missing(error: Exception) -> bool:
    return isinstance(error, PayPalError) and error.status == 404 and error.name is not None


def path_of(collection: str, object_id: str | None, verb: str = "") -> str:
    assert object_id, "nothing is asked of an object before its id is known"
    return f"{collection}/{quote(object_id, safe='')}/{verb}".removesuffix("/")


def timestamp(at: Instant, fraction: str = "") -> str:
    """Rounded down to the second. The Disputes API wants a fraction."""
    return f"{to_datetime(at):%Y-%m-%dT%H:%M:%S}{fraction}Z"


def _without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
