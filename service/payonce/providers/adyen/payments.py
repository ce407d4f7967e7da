"""What goes into a call to /payments, and what its answer says.

Adyen signs a webhook's `merchantReference` and none of its metadata. So all that a webhook must
tell us about whose money it is goes into the reference.
"""

import re
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from payonce.providers.adyen.amounts import Amount, from_adyen
from payonce.providers.adyen.api import Id
from payonce_model.core.calls import (
    CaptureMode,
    ChargeSeen,
    ChargeStatus,
    MethodDetails,
    NextAction,
    Report,
    Request,
    Unrecognized,
)
from payonce_model.core.money import Money
from payonce_model.payments.declines import network_advice
from payonce_model.payments.methods import is_browser_data

CARD = "scheme"
# The customer pays at their bank's site. These cannot be held or saved.
BANK_REDIRECTS = ("ideal", "eps", "onlineBanking_PL")
MAX_RETURN_URL = 1024
# Adyen requires one even where nobody can be sent away.
_NO_RETURN_URL = "https://payonce.invalid/"

_REFERENCE = re.compile(r"(pay_[0-9a-z]+)(?:\.(sale)|\.(ref_[0-9a-z]+))?")
# Adyen finds a token only under its shopper, so one that payonce saves names both.
_TOKEN = re.compile(r"([A-Za-z0-9_-]{1,64})(?:@(.{3,256}))?")
_EXPIRY = re.compile(r"([0-9]{1,2})/(?:20)?([0-9]{2})")

# By `refusalReasonCode`. Any other is a plain decline, which neither fails over nor bars the card.
REFUSALS = {
    "4": "acquirer_error",
    "5": "pickup_card",
    "6": "expired_card",
    "8": "incorrect_number",
    "9": "issuer_not_available",
    "11": "authentication_failed",
    "12": "insufficient_funds",
    **dict.fromkeys(("14", "20", "22", "31"), "fraudulent"),
    **dict.fromkeys(("23", "25"), "transaction_not_allowed"),
    "24": "incorrect_cvc",
    "26": "revocation_of_authorization",
    "28": "withdrawal_amount_exceeded",
    "29": "withdrawal_count_limit_exceeded",
    "32": "incorrect_address",
    "38": "authentication_required",
    **dict.fromkeys(("39", "42"), "processing_error"),
    "46": "do_not_try_again",
    "50": "revocation_of_authorization",
}
_BRANDS = {"mc": "mastercard"}
_DECLINED = ("Refused", "Error", "Cancelled")


class Reference(NamedTuple):
    payment_id: str | None
    # Taken at once, with no hold, so that its authorisation is its capture.
    is_sale: bool = False
    refund_id: str | None = None

    def __str__(self) -> str:
        return ".".join(filter(None, (self.payment_id, "sale" * self.is_sale, self.refund_id)))

    @classmethod
    def read(cls, text: str | None) -> "Reference":
        match = _REFERENCE.fullmatch(text or "")
        return cls(match[1], bool(match[2]), match[3]) if match else cls(None)


class _Picked(Struct, rename="camel", omit_defaults=True):
    """Whatever a browser sends beyond these fields is dropped."""


_Text = Annotated[str, Meta(max_length=15_000)]


class _Method(_Picked):
    type: str
    encrypted_card_number: _Text | None = None
    encrypted_expiry_month: _Text | None = None
    encrypted_expiry_year: _Text | None = None
    encrypted_security_code: _Text | None = None
    encrypted_password: _Text | None = None
    holder_name: _Text | None = None
    brand: Id | None = None
    issuer: _Text | None = None
    checkout_attempt_id: _Text | None = None
    sdk_data: str | None = None


class _Browser(_Picked):
    accept_header: str
    color_depth: int
    java_enabled: bool
    language: str
    screen_height: int
    screen_width: int
    time_zone_offset: int
    user_agent: str


class _Risk(_Picked):
    client_data: Annotated[str, Meta(max_length=5000)]


class BrowserData(_Picked):
    """The `state.data` of Drop-in's `onSubmit`."""

    payment_method: _Method
    browser_info: _Browser | None = None
    risk_data: _Risk | None = None


def read_browser_data(text: str) -> BrowserData | None:
    if not is_browser_data(text):
        return None
    try:
        data = msgspec.json.decode(text, type=BrowserData)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
    method = data.payment_method
    is_card = method.type == CARD and method.encrypted_card_number
    return data if is_card or method.type in BANK_REDIRECTS else None


def read_token(text: str) -> tuple[str, str | None] | None:
    """Its id, and its shopper if it names one."""
    match = _TOKEN.fullmatch(text)
    return (match[1], match[2]) if match else None


def can_hold(payment_method: str | None) -> bool:
    data = read_browser_data(payment_method or "")
    return data is None or data.payment_method.type == CARD


def parameters(request: Request, amount: Amount, reference: str) -> dict[str, Any] | None:
    """None if its method cannot be used so."""
    method, shopper = request.payment_method or "", request.provider_customer_id
    body: dict[str, Any] = {
        "amount": amount,
        "reference": reference,
        "returnUrl": request.return_url or _NO_RETURN_URL,
        "channel": "Web",
        # 3-D Secure by redirect takes one step, and needs no script of the card's issuer.
        "authenticationData": {"threeDSRequestData": {"nativeThreeDS": "disabled"}},
        "redirectToIssuerMethod": "GET",
        "redirectFromIssuerMethod": "GET",
    }
    # Either overrides the merchant account's own setting.
    if request.capture is CaptureMode.MANUAL:
        body["additionalData"] = {"manualCapture": "true"}
    elif amount.value:
        body["captureDelayHours"] = 0
    if token := read_token(method):
        model = "UnscheduledCardOnFile" if request.off_session else "CardOnFile"
        return body | {
            "paymentMethod": {"type": CARD, "storedPaymentMethodId": token[0]},
            "shopperReference": shopper or token[1],
            "shopperInteraction": "ContAuth",
            "recurringProcessingModel": model,
        }
    data = read_browser_data(method)
    needs_card = request.save_method or request.capture is CaptureMode.MANUAL
    if data is None or (not can_hold(method) and (needs_card or not request.return_url)):
        return None
    body |= msgspec.to_builtins(data) | {"shopperInteraction": "Ecommerce"}
    if request.save_method:
        body |= {
            "storePaymentMethod": True,
            "shopperReference": shopper,
            "recurringProcessingModel": "UnscheduledCardOnFile",
        }
    return body


class _Action(Struct):
    type: str
    method: str | None = None
    url: str = ""


class _Used(Struct):
    type: Id = CARD
    brand: Id | None = None


class Result(Struct, rename="camel"):
    """The answer of /payments and of /payments/details."""

    result_code: Id
    psp_reference: Id | None = None
    merchant_reference: str | None = None
    amount: Amount | None = None
    action: _Action | None = None
    refusal_reason_code: str | None = None
    payment_method: _Used | None = None
    additional_data: dict[str, Any] = {}

    @property
    def failure_reason(self) -> str | None:
        if self.result_code not in _DECLINED:
            return None
        plain = "canceled_by_customer" if self.result_code == "Cancelled" else "declined"
        return REFUSALS.get(self.refusal_reason_code or "", plain)

    @property
    def next_action(self) -> NextAction | None:
        match self.action:
            case _Action("redirect", "GET", url) if url.startswith("https://"):
                return NextAction("redirect", url)
        return None

    def extra(self, name: str) -> str:
        return str(self.additional_data.get(name) or "")

    def method(self, shopper: str | None) -> MethodDetails | None:
        used = self.payment_method or _Used(CARD, self.extra("paymentMethod") or None)
        if used.type != CARD:
            return MethodDetails(used.type)
        token = self.extra("tokenization.storedPaymentMethodId")
        details = self.extra("cardSummary"), self.extra("expiryDate"), token, shopper
        return card_details(used.brand, *details) if used.brand or token else None


def card_details(
    brand: str | None, last4: str, expiry: str, token: str, shopper: str | None
) -> MethodDetails:
    date = _EXPIRY.fullmatch(expiry)
    return MethodDetails(
        "card",
        _BRANDS.get(brand or "", brand),
        last4 if re.fullmatch("[0-9]{4}", last4) else None,
        int(date[1]) if date else None,
        2000 + int(date[2]) if date else None,
        f"{token}@{shopper}" if token and shopper else None,
    )


def report_of(result: Result, request: Request) -> Report:
    """A browser can bring back another payment's redirect, so the answer says whose it is."""
    ours = Reference(request.payment_id, request.capture is CaptureMode.AUTOMATIC)
    named = Reference.read(result.merchant_reference) if result.merchant_reference else ours
    # An answer that takes no money states no amount.
    money = from_adyen(result.amount) if result.amount else Money(request.amount, request.currency)
    code, psp, reason = result.result_code, result.psp_reference, result.failure_reason
    if code == "Authorised" and psp:
        status = ChargeStatus.AUTHORIZED
        if named.is_sale:
            status = ChargeStatus.CAPTURED if result.amount else ChargeStatus.PENDING
    elif reason:
        status = ChargeStatus.DECLINED
    elif code in ("Received", "Pending"):
        status = ChargeStatus.PENDING
    elif result.action and not request.return_url:
        status, reason = ChargeStatus.DECLINED, "authentication_required"
    elif result.next_action:
        status = ChargeStatus.REQUIRES_ACTION
    else:
        subject = psp or request.payment_id
        return Unrecognized(named.payment_id, subject, subject, f"payment {subject} is {code}")
    method = result.method(request.provider_customer_id)
    # Adyen writes Mastercard's advice as "03 : Do not try again".
    codes = result.extra("refusalCodeRaw"), result.extra("merchantAdviceCode")[:2]
    return ChargeSeen(
        named.payment_id,
        psp,
        status,
        money.amount,
        money.currency,
        money.amount if status is ChargeStatus.CAPTURED else None,
        failure_reason=reason,
        next_action=result.next_action if status is ChargeStatus.REQUIRES_ACTION else None,
        method=method,
        advice=network_advice(method.brand if method else None, *codes) if reason else None,
    )
