"""What the client raises: a class for each of the API's error codes, and a few of its own."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self


class PayonceError(Exception):
    """The base of them all."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Task queues pickle errors, and the default would call `__init__` with only the message.
        return type(self).__new__, (type(self),), self.__dict__ | {"args": self.args}


class OutcomeUnknown(PayonceError):
    """The request may have taken effect. Make the same call again, with this `idempotency_key`.

    It is no ApiError, so that code which handles refusals cannot take it for one.
    """

    def __init__(self, route: str, idempotency_key: str | None, last_error: PayonceError) -> None:
        how = f" with idempotency_key={idempotency_key!r}" if idempotency_key else ""
        super().__init__(
            f"The outcome of {route} is unknown: it may have taken effect. "
            f"Make the same call again{how}. The last attempt ended in: {last_error}"
        )
        self.idempotency_key = idempotency_key
        self.last_error = last_error


class NoAnswer(PayonceError):
    """The server was not reached, took too long, or sent something that is not its answer."""


class StillPending(PayonceError, TimeoutError):
    """`wait` ran out of time. The money may yet move; `latest` is the object as last read."""

    def __init__(self, message: str, latest: Any) -> None:
        super().__init__(message)
        self.latest = latest


class InvalidDelivery(PayonceError):
    """A webhook's signature is missing, wrong or too old. Answer 400, and do nothing."""


class ApiError(PayonceError):
    """An error from the server. A code that this client does not know raises this class itself."""

    # None if a proxy answered, and not payonce.
    code: str | None = None
    by_code: ClassVar[dict[str, type[Self]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.code = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
            ApiError.by_code[cls.code] = cls

    def __init__(
        self,
        status: int,
        problem: Mapping[str, Any],
        *,
        request_id: str | None = None,
        idempotency_key: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        self.status = status
        # The whole RFC 9457 body.
        self.problem = dict(problem)
        self.code = problem.get("code", self.code)
        self.detail: str = problem.get("detail", "")
        self.payment_id: str | None = problem.get("payment_id")
        self.subscription_id: str | None = problem.get("subscription_id")
        self.state: str | None = problem.get("state")
        self.request_id = request_id
        self.idempotency_key = idempotency_key
        self.retry_after = retry_after
        super().__init__(f"{status} {self.code or 'from a proxy or another server'}: {self.detail}")


class InvalidRequest(ApiError):
    """A field is missing or wrong, and `detail` names it. Nothing was written."""


class MalformedJson(ApiError):
    """The body is not JSON."""


class IdempotencyKeyRequired(ApiError):
    """The key did not arrive. The client always sends one, so a proxy has removed it."""


class MalformedSettlement(ApiError):
    """The file cannot be read. `problem` has the `line` and `column`."""


class Unauthorized(ApiError):
    """The API key is unknown or revoked."""


class Forbidden(ApiError):
    """The API key's role is too low."""


class NotFound(ApiError):
    """There is no such object for this merchant, or no such route."""


class MethodNotAllowed(ApiError):
    """The route takes another method."""


class RequestTimeout(ApiError):
    """The request arrived too slowly. The client retries this."""


class RequestInProgress(ApiError):
    """The first request with this key is still running. The client retries this."""


class ReferenceInUse(ApiError):
    """A live payment or subscription has this reference: see `payment_id`, `subscription_id`."""


class RecoveryHold(ApiError):
    """The database was restored, and no money moves until it has caught up."""


class CustomerNotErasable(ApiError):
    """Money is in flight or owed, or the like. `obstacles` names each object, and why."""


class LostInRestore(ApiError):
    """This key made `payment_id` before a restore, and what that was for is lost."""


class IllegalTransition(ApiError):
    """The object's state does not allow this."""


class CaptureExceedsAuthorization(ApiError):
    """The amount is more than is held."""


class RefundExceedsPayment(ApiError):
    """The amount is more than is left to refund."""


class PaymentDisputed(ApiError):
    """A dispute keeps the payment from being refunded."""


class TooManyRefunds(ApiError):
    """The payment has all the refunds that it may."""


class TooManyEndpoints(ApiError):
    """The merchant has all the endpoints that it may."""


class EndpointDeleted(ApiError):
    """The delivery's endpoint is gone."""


class AlreadyExists(ApiError):
    """Another object has this SKU, code or identity."""


class ApprovalMismatch(ApiError):
    """The approval is not for the order as it stands."""


class OutOfStock(ApiError):
    """Too few units are available."""


class PromotionExhausted(ApiError):
    """The promotion has no redemption left, in all or for this customer."""


class PromotionInactive(ApiError):
    """The promotion has not begun, or has ended."""


class InsufficientBalance(ApiError):
    """The wallet holds too little."""


class ReturnExceedsOrder(ApiError):
    """More units would be returned than are left on the order."""


class BudgetExhausted(ApiError):
    """The budget cannot cover the reservation."""


class CatalogMissing(ApiError):
    """No catalog gives a price for this."""


class CatalogUnsigned(ApiError):
    """The catalog has no signature."""


class CatalogUntrusted(ApiError):
    """The catalog was signed with a key that is not trusted."""


class CatalogTampered(ApiError):
    """The catalog does not match its signature."""


class CatalogForAnotherMerchant(ApiError):
    """The catalog names another merchant."""


class CatalogNotEffective(ApiError):
    """The catalog's time has not come."""


class CatalogOutdated(ApiError):
    """A later catalog is in force."""


class RequestTooLarge(ApiError):
    """The body is over its limit."""


class IdempotencyKeyReused(ApiError):
    """This key was used for a different request, which may well have taken effect."""


class HeadersTooLarge(ApiError):
    """The URL and headers are over their limit."""


class RateLimited(ApiError):
    """The merchant has too many requests running. The client retries this."""


class Overloaded(ApiError):
    """The server has too many requests running. The client retries this."""


class InternalError(ApiError):
    """The server failed. The client retries this."""


class Unavailable(ApiError):
    """The database or the provider is away. The client retries this."""
