"""What payonce writes on an order and on a refund, and how it is read back.

PayPal has no metadata. An order's words begin in its `custom_id`, which its captures and reports
repeat, and go on in its `reference_id`. A payer sees neither.
"""

import re
from dataclasses import dataclass, replace
from hashlib import blake2s

from payonce.providers.paypal.objects import PurchaseUnit, Transaction
from payonce_model.core.calls import Request
from payonce_model.core.provenance import Cause, Provenance
from payonce_model.payments.operations import FALLBACKS_TERM, LINK_TERM

MAX_CUSTOM_ID, MAX_REFERENCE_ID = 127, 256
ANOTHER_MERCHANT = "another merchant"

# Every field that repeats these words allows a full stop, and no word has one.
_NONE, _BETWEEN = "-", "."
# Every order is a hold at first. This ends the merchant's word on one that is meant to stay so.
_MANUAL = "m"
_START = re.compile(rf"(pay_\w+)\.([0-9a-f]{{8}})({_MANUAL}?)\.?(.*)", re.ASCII | re.DOTALL)
_REFUND_ID = re.compile(r"ref_[0-9a-f]+")


@dataclass(frozen=True, slots=True)
class Tags:
    payment_id: str | None = None
    merchant_id: str | None = None
    install_id: str | None = None
    provenance: Provenance | None = None
    is_manual: bool = False


def for_order(request: Request, merchant_id: str) -> dict[str, str | None]:
    start = request.payment_id, _digest(merchant_id) + _MANUAL * request.is_manual
    text = _BETWEEN.join(start)
    if origin := request.provenance:
        # Without its owner's terms, a restore leaves the payment's owner to a person.
        own = tuple(term for term in origin.terms if term.startswith((FALLBACKS_TERM, LINK_TERM)))
        for terms in (origin.terms, own, ()):
            text = _BETWEEN.join((*start, *_words(replace(origin, terms=terms))))
            if len(text) <= MAX_CUSTOM_ID + MAX_REFERENCE_ID:
                break
    return {
        "custom_id": text[:MAX_CUSTOM_ID],
        "reference_id": text[MAX_CUSTOM_ID:] or None,
        # Unless the merchant has turned this off, PayPal lets only one order with it pay.
        "invoice_id": request.payment_id,
    }


def of_order(unit: PurchaseUnit, merchant_id: str) -> Tags:
    start = unit.custom_id or ""
    # PayPal writes `default` where we gave nothing.
    goes_on = len(start) == MAX_CUSTOM_ID and unit.reference_id != "default"
    return of_text(start + (unit.reference_id or "") * goes_on, merchant_id)


def of_text(text: str | None, merchant_id: str) -> Tags:
    """Of a `custom_id` alone, the provenance may be cut short."""
    if not (match := _START.fullmatch(text or "")):
        return Tags()
    payment_id, merchant, manual, rest = match.groups()
    words = rest.split(_BETWEEN)
    provenance = None
    if len(words) >= 7:
        key, request, customer, reference, parent_id = map(_given, words[2:7])
        cause = Cause(key, request) if key and request else None
        terms = tuple(words[7:])
        provenance = Provenance(words[0], words[1], cause, customer, reference, parent_id, terms)
    return Tags(
        payment_id,
        merchant_id if merchant == _digest(merchant_id) else ANOTHER_MERCHANT,
        words[0] or None,
        provenance,
        bool(manual),
    )


def for_refund(request: Request) -> dict[str, str | None]:
    """A refund has no customer or reference, and without them its words fit."""
    words = _words(request.provenance) if request.provenance else []
    return {
        "invoice_id": request.refund_id,
        "custom_id": _BETWEEN.join(words[:4] + words[6:7]) or None,
    }


def of_refund(refund: Transaction) -> tuple[str | None, Provenance | None]:
    """Our id for it, and its provenance. Somebody else's refund may repeat its capture's tags."""
    if not _REFUND_ID.fullmatch(refund.invoice_id or ""):
        return None, None
    words = (refund.custom_id or "").split(_BETWEEN)
    if len(words) != 5:
        return refund.invoice_id, None
    key, request, parent_id = map(_given, words[2:])
    cause = Cause(key, request) if key and request else None
    return refund.invoice_id, Provenance(words[0], words[1], cause, parent_id=parent_id)


def _words(origin: Provenance) -> list[str]:
    cause = (origin.cause.key, origin.cause.request) if origin.cause else (None, None)
    fixed = *cause, origin.customer, origin.reference, origin.parent_id
    return [origin.install_id, origin.site_id, *(word or _NONE for word in fixed), *origin.terms]


def _given(word: str) -> str | None:
    return None if word == _NONE else word


def _digest(merchant_id: str) -> str:
    """A merchant's id may be half as long as all the room that there is."""
    return blake2s(merchant_id.encode(), digest_size=4).hexdigest()
