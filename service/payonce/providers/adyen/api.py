"""Requests to Adyen, and whether one that failed may have had an effect."""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct

from payonce.codec import encode
from payonce.providers.adyen.account import Account
from payonce.providers.transport import (
    NOT_SENT,
    ClosedClient,
    Response,
    describe_failure,
    pause_after_limit,
)
from payonce_model.core.calls import NotProcessed, Unknown
from payonce_model.core.time import MINUTE, Duration

T = TypeVar("T")

# These go into addresses and the audit trail.
Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]

REPORT_TIMEOUT = 5 * MINUTE
KEY_IN_USE = "704"
NO_SUCH_TOKEN = "800"
# The rejections that one payment's own card, token or redirect can cause. Any other would meet
# every customer, so it is the account's.
_REJECTIONS = {
    "101": "incorrect_number",
    "103": "incorrect_cvc",
    "129": "expired_card",
    "137": "amount_not_supported",
    "138": "currency_not_supported",
    "167": "unknown_charge",
    "172": "payment_method_expired",
    "174": "invalid_payment_method",
    NO_SUCH_TOKEN: "invalid_account",
    "803": "invalid_account",
    "905_1": "card_not_supported",
}
# The codes that begin like this are about the browser's data: fields, details and 3-D Secure.
_OF_THE_BROWSER = ("14_", "15_")


class _Error(Struct, rename="camel"):
    error_code: Id | None = None
    error_type: Id | None = None


class Refused(Exception):
    """Adyen's answer is not a success. Its message is dropped, since it can quote the request."""

    def __init__(self, response: Response) -> None:
        error = _Error()
        with suppress(msgspec.DecodeError):
            error = msgspec.json.decode(response.body, type=_Error)
        self.status, self.headers = response.status, response.headers
        self.code, self.kind = error.error_code, error.error_type


class Api:
    def __init__(self, account: Account, timeout: Duration) -> None:
        self._account = account
        self._client = ClosedClient(account.checkout_url, timeout, account.proxy_url)
        self._reports = ClosedClient(account.reports_url, REPORT_TIMEOUT, account.proxy_url)

    async def post(self, path: str, kind: type[T], key: str | None, body: Mapping[str, Any]) -> T:
        """The body names the merchant account, and has no field whose value is None."""
        account, headers = self._account, {"Content-Type": "application/json"}
        if key:
            # A key holds 64 characters, and spans all the merchant accounts of a company.
            scoped = f"payonce:{account.merchant_id}:{account.merchant_account}:{key}"
            headers["Idempotency-Key"] = sha256(scoped.encode()).hexdigest()
        fields = {"merchantAccount": account.merchant_account, **body}
        sent = encode({name: value for name, value in fields.items() if value is not None})
        return msgspec.json.decode(await self._request("POST", path, headers, sent), type=kind)

    async def on_tokens(self, method: str, path: str, shopper: str) -> bytes:
        query = {"merchantAccount": self._account.merchant_account, "shopperReference": shopper}
        return await self._request(method, f"{path}?{urlencode(query)}", {}, None)

    async def report(self, name: str) -> bytes:
        url, headers = self._account.reports_url + name, {"X-API-Key": self._account.report_key}
        return _body_of(await self._reports.request("GET", url, headers))

    async def close(self) -> None:
        await self._client.close()
        await self._reports.close()

    async def _request(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None
    ) -> bytes:
        url, headers = (
            self._account.checkout_url + path,
            headers | {"X-API-Key": self._account.api_key},
        )
        return _body_of(await self._client.request(method, url, headers, body))


def _body_of(response: Response) -> bytes:
    if not 200 <= response.status < 300:
        raise Refused(response)
    return response.body


def answer_to(error: Exception) -> NotProcessed | Unknown:
    reason = describe(error)
    if not isinstance(error, Refused):
        return NotProcessed(reason) if type(error) in NOT_SENT else Unknown(reason)
    if error.code == KEY_IN_USE or error.status == 409:
        return Unknown(reason)  # another attempt under this key is still running
    if error.status == 429:
        return NotProcessed(reason, retry_after=pause_after_limit(error.headers))
    if error.headers.get("transient-error") == "true":
        return NotProcessed(reason)
    # Bad input can be a 500 too, but so can a payment that went through.
    if not 400 <= error.status < 500 or error.kind in (None, "internal"):
        return Unknown(reason)
    if error.status == 401 or error.kind == "security":
        return NotProcessed(reason, is_account_fault=True)
    code = error.code or ""
    if rejection := _REJECTIONS.get(code, code.startswith(_OF_THE_BROWSER) and "invalid_details"):
        return NotProcessed(reason, rejection)
    return NotProcessed(reason, "rejected", is_account_fault=True)


def describe(error: Exception) -> str:
    if isinstance(error, Refused):
        code = f", {error.kind or 'error'} {error.code}" if error.code else ""
        return f"Adyen answered HTTP {error.status}{code}"
    if isinstance(error, msgspec.DecodeError):
        return "the answer is not as Adyen describes it"
    return describe_failure(error)
