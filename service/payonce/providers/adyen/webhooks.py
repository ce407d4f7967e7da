"""Adyen's webhooks, which are the only news that it gives.

A signature covers eight fields of one item, and never expires. Every amount, id and outcome here
comes from those, and so does an item's id, so an altered copy is only a duplicate.
"""

import hmac
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from payonce.clock import to_instant
from payonce.errors import Problem
from payonce.providers.adyen import SECOND_CHARGEBACK
from payonce.providers.adyen.account import Account
from payonce.providers.adyen.amounts import Amount, from_adyen
from payonce.providers.adyen.payments import Reference
from payonce.providers.port import UnfitAmount, WebhookEvent
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    FailedForNow,
    Notice,
    RefundSeen,
    Unrecognized,
)
from payonce_model.core.money import Money
from payonce_model.core.time import Instant
from payonce_model.lifecycles.dispute import INQUIRY, LOST, OPEN, WON
from payonce_model.lifecycles.refund import FAILED, RETURNED, SUCCEEDED
from payonce_model.payments.records import METHOD_PREFIX

MAX_ITEMS = 100

_RELEASES = ("CANCELLATION", "TECHNICAL_CANCEL", "EXPIRE")
_UNDOINGS = ("CAPTURE_FAILED", "REFUND_FAILED")
# After a reversal these take nothing themselves: a second chargeback does.
_RULINGS = ("PREARBITRATION_LOST", "PREARBITRATION_ACCEPTED", "SCHEME_ARBITRATION_LOST")
_DISPUTES = {
    "REQUEST_FOR_INFORMATION": INQUIRY,
    "NOTIFICATION_OF_CHARGEBACK": INQUIRY,
    "CHARGEBACK": OPEN,
    "CHARGEBACK_REVERSED": WON,
    "ISSUER_RESPONSE_TIMEFRAME_EXPIRED": WON,
    "PREARBITRATION_WON": WON,
    "SCHEME_ARBITRATION_WON": WON,
    "DISPUTE_DEFENSE_PERIOD_ENDED": LOST,
    "SECOND_CHARGEBACK": LOST,
    **dict.fromkeys(_RULINGS, LOST),
}
_SETTLEMENT_REPORT = re.compile(r"settlement_detail_report_batch_[0-9]+\.(?:csv|xlsx)")
_REASON_CODE = re.compile(r"[A-Za-z0-9.]{1,10}")

# The signed text joins its fields with colons. With one in none but the reference, no two items
# can have the same text.
_Word = Annotated[str, Meta(pattern=r"^[ -9;-~]{0,255}\Z")]


class _Amount(Struct):
    value: int | None = None
    currency: _Word | None = None


class Item(Struct, rename="camel"):
    psp_reference: _Word
    merchant_account_code: _Word
    event_code: _Word
    success: Literal["true", "false"]
    original_reference: _Word | None = None
    merchant_reference: str | None = None
    amount: _Amount = field(default_factory=_Amount)
    # The rest are not signed.
    event_date: str | None = None
    reason: str | None = None
    additional_data: dict[str, Any] = {}

    @property
    def signed_text(self) -> bytes:
        ids = self.psp_reference, self.original_reference, self.merchant_account_code
        money = self.amount.value, self.amount.currency
        fields = *ids, self.merchant_reference, *money, self.event_code, self.success
        return ":".join("" if each is None else str(each) for each in fields).encode()

    def extra(self, name: str) -> str:
        return str(self.additional_data.get(name) or "").strip()


class _Wrapper(Struct):
    item: Item = field(name="NotificationRequestItem")


class _Body(Struct, rename="camel"):
    live: Literal["true", "false"]
    notification_items: Annotated[list[_Wrapper], Meta(min_length=1, max_length=MAX_ITEMS)]


def read(
    body: bytes, headers: Mapping[str, str], account: Account, now: Instant
) -> list[tuple[Item, WebhookEvent]]:
    """One item that is not Adyen's refuses them all."""
    if login := account.webhook_login:
        expected = b"Basic " + b64encode(login.encode())
        if not hmac.compare_digest(headers.get("authorization", "").encode(), expected):
            raise Problem(401, "signature_mismatch", "The Basic authentication is not right.")
    try:
        # The signatures are inside.
        parsed = msgspec.json.decode(body, type=_Body)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        detail = "Expected Adyen's standard webhook, in JSON."
        raise Problem(401, "signature_malformed", detail) from None
    items = [wrapper.item for wrapper in parsed.notification_items]
    for item in items:
        _verify(item, account)
    is_our_mode = (parsed.live == "true") == account.is_live
    return [(item, _event(item, account, now, is_our_mode=is_our_mode)) for item in items]


def _verify(item: Item, account: Account) -> None:
    if not (offered := item.extra("hmacSignature").encode()):
        raise Problem(401, "signature_missing", "An item has no hmacSignature.")
    digests = (hmac.digest(bytes.fromhex(k), item.signed_text, "sha256") for k in account.hmac_keys)
    if not any(hmac.compare_digest(b64encode(digest), offered) for digest in digests):
        raise Problem(401, "signature_mismatch", "A signature is not that of its item.")


def _event(item: Item, account: Account, now: Instant, *, is_our_mode: bool) -> WebhookEvent:
    # `live` is not signed, and a copy with the wrong one must not use up the true one's id.
    identity = item.signed_text + (b"" if is_our_mode else b":other mode")
    # A capture that fails and is repaired may keep all its signed fields. Only the password shows
    # that such an item is news, and no replay.
    is_repeatable = item.event_code in _UNDOINGS or "recaptured" in (item.reason or "").lower()
    if account.webhook_login and is_repeatable:
        identity += f":{item.event_date}".encode()
    event_id = f"{item.event_code[:40]}_{sha256(identity).hexdigest()[:32]}"
    if not is_our_mode or item.merchant_account_code != account.merchant_account:
        return WebhookEvent(event_id, None, is_foreign=True)
    is_report = item.event_code == "REPORT_AVAILABLE" and item.success == "true"
    if is_report and account.report_key and _SETTLEMENT_REPORT.fullmatch(item.psp_reference):
        # Its address is not signed, so only its name is used.
        return WebhookEvent(event_id, None, report_name=item.psp_reference)
    at = _time(item.event_date)
    at = at and min(at, now)
    return WebhookEvent(event_id, _report(item, at), created_at=at)


def _report(item: Item, at: Instant | None) -> Notice | None:
    code, worked = item.event_code, item.success == "true"
    if (item.merchant_reference or "").startswith(f"{METHOD_PREFIX}_"):
        return None  # a card was checked, with no amount, to be saved
    named = Reference.read(item.merchant_reference)
    own, charge_id = item.psp_reference, item.original_reference or item.psp_reference

    def money() -> Money:
        return from_adyen(msgspec.convert(item.amount, Amount, from_attributes=True))

    def charge(status: ChargeStatus, *, is_whole: bool, reason: str | None = None) -> ChargeSeen:
        """Only an authorisation states the whole amount. For 0 the model takes the payment's."""
        stated = money()
        taken = stated.amount if status is ChargeStatus.CAPTURED else None
        amounts = stated.amount if is_whole else 0, stated.currency, taken
        return ChargeSeen(
            named.payment_id, charge_id, status, *amounts, failure_reason=reason, occurred_at=at
        )

    def unrecognized(saying: str) -> Unrecognized:
        """A dispute's events share their id, and each that moves money needs its own case."""
        return Unrecognized(named.payment_id, charge_id, f"{own}/{code}", f"{code} {own} {saying}")

    try:
        match code:
            case "AUTHORISATION" if worked:
                status = ChargeStatus.CAPTURED if named.is_sale else ChargeStatus.AUTHORIZED
                return charge(status, is_whole=True)
            case "AUTHORISATION":
                # Its reason is not signed, and would decide a failover or a retry.
                return charge(ChargeStatus.DECLINED, is_whole=True, reason="declined")
            case "OFFER_CLOSED" if worked:
                reason = "authentication_abandoned"
                return charge(ChargeStatus.DECLINED, is_whole=True, reason=reason)
            case "CAPTURE" if worked:
                return charge(ChargeStatus.CAPTURED, is_whole=False)
            case "CAPTURE":
                return charge(ChargeStatus.AUTHORIZED, is_whole=False, reason="capture_rejected")
            case _ if code in _RELEASES and worked:
                return charge(ChargeStatus.CANCELED, is_whole=False)
            case _ if code in _UNDOINGS and worked:
                refund = own if code == "REFUND_FAILED" else None
                return FailedForNow(named.payment_id, charge_id, refund, code.lower(), at)
            case "REFUND" | "REFUNDED_REVERSED" if worked or code == "REFUND":
                state = FAILED if not worked else SUCCEEDED if code == "REFUND" else RETURNED
                ids = named.payment_id, charge_id, own, named.refund_id
                stated, why = money(), None if worked else "rejected"
                return RefundSeen(*ids, state, stated.amount, stated.currency, why, occurred_at=at)
            case "CANCEL_OR_REFUND" if worked:
                return unrecognized("has reversed the payment, and no signed field says how")
            case _ if code in _DISPUTES and worked and not item.original_reference:
                return unrecognized("does not name its dispute")
            case _ if code in _DISPUTES and worked:
                return replace(_dispute(item, named, money()), occurred_at=at)
    except (UnfitAmount, msgspec.ValidationError):
        return unrecognized(f"is for {item.amount.value} {item.amount.currency}")
    return None


def _dispute(item: Item, named: Reference, money: Money) -> DisputeSeen:
    code, reason = item.event_code, item.extra("chargebackReasonCode")
    assert item.original_reference
    return DisputeSeen(
        named.payment_id,
        item.original_reference,
        item.psp_reference + SECOND_CHARGEBACK * (code == "SECOND_CHARGEBACK"),
        _DISPUTES[code],
        money.amount,
        money.currency,
        reason if _REASON_CODE.fullmatch(reason) else None,
        evidence_due_at=_time(item.extra("defensePeriodEndsAt")),
        is_ruling=code in _RULINGS,
    )


def _time(text: str | None) -> Instant | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text or "")
        return to_instant(moment) if moment.tzinfo and 2000 < moment.year < 3000 else None
    return None
