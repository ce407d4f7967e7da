"""PayPal's webhooks.

A signature covers only a CRC-32 of the body, and another body can be made to have the same one. So
an event is never believed: we take the id of its object, and report what PayPal's API says of it.
"""

import asyncio
import re
import zlib
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import structlog
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256

from payonce.clock import to_datetime
from payonce.codec import decode_request
from payonce.errors import Problem
from payonce.providers.addresses import origin_of
from payonce.providers.paypal import observations
from payonce.providers.paypal.classification import Inconsistent, describe
from payonce.providers.paypal.objects import Dispute, Event, Id, Linked, Order, Transaction, instant
from payonce.providers.paypal.observations import DISPUTE_DELAY, REFUNDED, REVERSED
from payonce.providers.paypal.transport import (
    AUTHORIZATIONS,
    CAPTURES,
    DISPUTES,
    REFUNDS,
    Transport,
    is_missing,
    path_of,
)
from payonce.providers.port import EventUnread, WebhookEvent
from payonce_model.core.calls import DisputeSeen, Report, Unrecognized
from payonce_model.core.time import Instant
from payonce_model.lifecycles.dispute import LOST, OPEN

APPROVED = "CHECKOUT.ORDER.APPROVED"
VAULTED = "VAULT.PAYMENT-TOKEN.CREATED"
# Each with the collection that holds its object.
OF_CHARGES = {
    "PAYMENT.AUTHORIZATION.CREATED": AUTHORIZATIONS,
    "PAYMENT.AUTHORIZATION.VOIDED": AUTHORIZATIONS,
    "PAYMENT.CAPTURE.COMPLETED": CAPTURES,
    "PAYMENT.CAPTURE.DECLINED": CAPTURES,
    "PAYMENT.CAPTURE.DENIED": CAPTURES,
    "PAYMENT.CAPTURE.PENDING": CAPTURES,
}
OF_REFUNDS = (REFUNDED, REVERSED, "PAYMENT.REFUND.PENDING", "PAYMENT.REFUND.FAILED")
OF_DISPUTES = tuple(f"CUSTOMER.DISPUTE.{what}" for what in ("CREATED", "UPDATED", "RESOLVED"))
EVENT_TYPES = (APPROVED, VAULTED, *OF_CHARGES, *OF_REFUNDS, *OF_DISPUTES)

# Anybody can name a certificate, so after one that could not be had, none is asked for so soon.
CERTIFICATE_PAUSE_SECONDS = 5
MOST_CERTIFICATES = 16

_SIGNED_WITH = ("transmission-id", "transmission-time", "transmission-sig", "cert-url", "auth-algo")
_CERTIFICATE = re.compile(r"(https?://[^/]+)/(v1/notifications/certs/[A-Za-z0-9-]{1,100})")


class Verifier:
    """A certificate is trusted because it came from the configured API host, and for no other."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        origin = origin_of(transport.account.api_base)
        # PayPal names its certificates under the older name of the same API.
        self._origins = {origin, origin.replace("//api-m.", "//api.")}
        self._origins.add(origin.replace("//api.", "//api-m."))
        self._certificates: dict[str, x509.Certificate] = {}
        self._lock = asyncio.Lock()
        self._fetch_at = float("-inf")

    async def verify(self, body: bytes, headers: Mapping[str, str], now: Instant) -> None:
        """Its time is not checked. PayPal resends for days, and a replay only causes a read."""
        sent_id, sent_at, signature, url, algorithm = (
            headers.get(f"paypal-{name}", "") for name in _SIGNED_WITH
        )
        if not signature:
            raise Problem(401, "signature_missing", "The request has no signature header.")
        place = _CERTIFICATE.fullmatch(url)
        try:
            signed = b64decode(signature, validate=True)
        except ValueError:
            signed = b""
        if not (signed and sent_id and sent_at and place and algorithm == "SHA256withRSA"):
            detail = "Expected PayPal's five headers, with the algorithm SHA256withRSA."
            raise Problem(401, "signature_malformed", detail)
        if place[1] not in self._origins:
            detail = "The certificate is not on the host that `paypal_api_base` names."
            raise Problem(401, "signature_mismatch", detail)
        certificate = self._certificates.get(place[2]) or await self._fetch(place[2])
        key, begins = certificate.public_key(), certificate.not_valid_before_utc
        if not begins <= to_datetime(now) <= certificate.not_valid_after_utc:
            raise Problem(401, "signature_stale", "The certificate is not valid at this time.")
        message = f"{sent_id}|{sent_at}|{self._transport.account.webhook_id}|{zlib.crc32(body)}"
        try:
            if not isinstance(key, RSAPublicKey):
                raise InvalidSignature
            key.verify(signed, message.encode(errors="replace"), PKCS1v15(), SHA256())
        except InvalidSignature:
            detail = "The signature is not that of this body, for this `paypal_webhook_id`."
            raise Problem(401, "signature_mismatch", detail) from None

    async def _fetch(self, path: str) -> x509.Certificate:
        clock = asyncio.get_running_loop().time
        async with self._lock:
            if known := self._certificates.get(path):
                return known
            if clock() < self._fetch_at:
                raise Problem(503, "unavailable", "The certificate cannot be asked for just now.")
            try:
                certificate = x509.load_pem_x509_certificate(await self._transport.download(path))
            except Exception as error:
                self._fetch_at = clock() + CERTIFICATE_PAUSE_SECONDS
                if is_missing(error):
                    detail = "PayPal has no such certificate."
                    raise Problem(401, "signature_mismatch", detail) from None
                detail = f"The certificate could not be read: {describe(error)}."
                raise Problem(503, "unavailable", detail) from None
            if len(self._certificates) >= MOST_CERTIFICATES:
                del self._certificates[next(iter(self._certificates))]
            return self._certificates.setdefault(path, certificate)


async def read_event(body: bytes, transport: Transport) -> WebhookEvent:
    event = decode_request(body, Event)
    if event.event_type not in EVENT_TYPES:
        return WebhookEvent(event.id, None)
    try:
        seen, created_at = await _observe(event, transport), instant(event.create_time)
    except Exception as error:
        cause = describe(error)
        structlog.get_logger().warning("webhook_unread", id=event.id, cause=cause)
        detail = f"The event's object could not be read: {cause}."
        raise EventUnread(event.id, detail, _with_only_ids(event)) from None
    return WebhookEvent(event.id, seen, seen is None, created_at)


def _with_only_ids(event: Event) -> bytes:
    """All that `_observe` reads of its resource."""
    resource = event.resource
    ids: list[str] = ["id", "dispute_id", "links"]
    named = {name: resource[name] for name in ids if name in resource}
    metadata = {"order_id": id_in(resource.get("metadata"), "order_id")}
    return msgspec.json.encode(
        msgspec.structs.replace(event, resource=dict(named, metadata=metadata))
    )


async def _observe(event: Event, transport: Transport) -> Report | None:
    kind, resource = event.event_type, event.resource
    if kind == REVERSED:
        return await _of_reversal(event, transport)
    if kind in OF_REFUNDS:
        return await refund_named(transport, id_in(resource, "id"))
    if kind in OF_DISPUTES:
        return await dispute_named(transport, id_in(resource, "dispute_id"))
    order: Order | None = None
    if kind == APPROVED:
        order = await observations.find_order(transport, id_in(resource, "id"))
    elif kind == VAULTED:
        order = await observations.find_order(
            transport, id_in(resource.get("metadata"), "order_id")
        )
    elif object_id := id_in(resource, "id"):
        order = await observations.order_of(transport, path_of(OF_CHARGES[kind], object_id))
        # The object may not name its order where the event does. That order is read like any other.
        order = order or await observations.find_order(transport, order_named_in(resource))
    return observations.of_order(order, transport.account.merchant_id) if order else None


def id_in(resource: Any, name: str) -> str | None:
    try:
        found: str = msgspec.convert(resource[name], Id)
    except (KeyError, TypeError, msgspec.ValidationError):
        return None
    return found


def order_named_in(resource: Mapping[str, Any]) -> str | None:
    with suppress(KeyError, TypeError):
        return id_in(resource["supplementary_data"]["related_ids"], "order_id")
    return None


async def refund_named(transport: Transport, refund_id: str | None) -> Report | None:
    refund = await transport.find(path_of(REFUNDS, refund_id), Transaction) if refund_id else None
    order = await observations.order_of_capture(transport, refund.capture_id if refund else None)
    if refund is None or order is None:
        return None
    if all(each.id != refund.id for each in order.payments.refunds):
        # The order is behind. The model believes this only once a look-up lists it.
        return observations.of_refund(refund, order.id, None)
    reports = await observations.history(transport, order)
    # One that is left out is a dispute's reversal.
    return next((seen for seen in reports if seen.subject == refund.id), reports[-1])


async def dispute_named(transport: Transport, dispute_id: str | None) -> Report | None:
    dispute = await transport.find(path_of(DISPUTES, dispute_id), Dispute) if dispute_id else None
    order = await observations.order_of_capture(transport, dispute.capture_id if dispute else None)
    if order is None or not observations.paid_captures(order):
        return None
    for seen in await observations.history(transport, order):
        if seen.subject == dispute_id:
            return seen
    raise Inconsistent(f"dispute {dispute_id} is not yet listed under its capture")


async def _of_reversal(event: Event, transport: Transport) -> Report | None:
    """Its object looks like a refund. The money is its dispute's, so that is what is reported."""
    links = msgspec.convert(event.resource, Linked)
    # It may also be the capture itself.
    capture_id = links.parent_in(CAPTURES) or id_in(event.resource, "id")
    if (order := await observations.order_of_capture(transport, capture_id)) is None:
        return None
    is_new = await transport.now() < (instant(event.create_time) or 0) + DISPUTE_DELAY
    try:
        reports = await observations.history(transport, order)
    except Inconsistent:
        if is_new:
            raise
        reports = []
    for seen in reversed(reports):
        if isinstance(seen, DisputeSeen) and seen.status in (OPEN, LOST):
            return seen
    if is_new:
        raise Inconsistent(f"no dispute explains the reversal of capture {capture_id} yet")
    reversal_id = id_in(event.resource, "id")
    saying = f"capture {capture_id} was reversed without a dispute"
    unexplained = Unrecognized(None, order.id, f"{capture_id}/reversal", saying)
    return next((seen for seen in reports[1:] if seen.subject == reversal_id), unexplained)
