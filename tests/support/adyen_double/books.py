"""What one merchant account holds at Adyen, and everything that can happen to it."""

import csv
import io
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal

DAY = 24 * 3600
DECIMALS = dict.fromkeys(("CVE", "IDR", "JPY", "KRW", "UGX"), 0) | {"BHD": 3, "KWD": 3}
CHARGEBACK_FEE = 750
REFUSALS = {
    2: "Refused",
    4: "Acquirer Error",
    5: "Blocked Card",
    6: "Expired Card",
    9: "Issuer Unavailable",
    11: "3D Not Authenticated",
    12: "Not enough balance",
    20: "FRAUD",
    38: "Authentication required",
}


class ApiError(Exception):
    def __init__(self, status, code, message, kind="validation"):
        self.status = status
        self.body = {"status": status, "errorCode": code, "message": message, "errorType": kind}


@dataclass
class Card:
    """How its issuer answers. A test may change that at any time."""

    refusal: int | None = None
    challenges: bool = False
    advice: str | None = None
    brand: str = "visa"


@dataclass
class Payment:
    psp: str
    request: dict
    card: Card
    created_at: int
    state: str = "challenged"  # or held, captured, refused, cancelled, expired
    refusal: int | None = None
    token: str | None = None
    captured: int = 0
    capture_psp: str | None = None
    capture_reference: str | None = None
    failed_capture: int = 0
    refunds: dict = field(default_factory=dict)  # by PSP reference: the value and the reference

    @property
    def amount(self):
        return self.request["amount"]

    @property
    def refunded(self):
        return sum(value for value, _ in self.refunds.values())


def new_psp():
    return secrets.token_hex(8).upper()


class Books:
    def __init__(self, now, account, url):
        self._now, self._account, self._url = now, account, url
        self.payments, self.tokens, self.items, self.reports = {}, {}, [], {}
        # What a modification's webhook has as `merchantReference`: its own, the payment's or none.
        self.names_modifications_by = "own"
        self.rejects_captures = False
        self._disputes, self._redirects, self._unsettled = {}, {}, []
        self.balance = 0

    def taken(self):
        return [each.captured for each in self.payments.values() if each.captured]

    def held(self):
        return [each.amount["value"] for each in self.payments.values() if each.state == "held"]

    # Paying.

    def pay(self, request, card):
        payment = Payment(new_psp(), request, card, self._now())
        self.payments[payment.psp] = payment
        if not card.challenges:
            return self._decide(payment, card.refusal)
        if request.get("shopperInteraction") == "ContAuth":
            return self._decide(payment, 38)
        url = f"https://checkoutshopper-test.adyen.com/threeDS/redirect?MD={payment.psp}"
        action = {"type": "redirect", "method": "GET", "paymentMethodType": "scheme", "url": url}
        return {"resultCode": "RedirectShopper", "action": action}

    def authenticate(self, url, *, passes=True, authorises_at_once=False):
        """The shopper visits an action's URL. Returns the `redirectResult` that they bring back."""
        payment, result = self.payments[url.rpartition("=")[2]], f"Ab0!{secrets.token_urlsafe(600)}"
        self._redirects[result] = payment, payment.card.refusal if passes else 11
        if authorises_at_once:
            self.finish(result)
        return result

    def finish(self, redirect_result):
        if redirect_result not in self._redirects:
            raise ApiError(422, "14_003", "Invalid payload provided")
        payment, refusal = self._redirects[redirect_result]
        return self._decide(payment, refusal) if payment.state == "challenged" else _result(payment)

    def _decide(self, payment, refusal):
        request, data = payment.request, {}
        payment.refusal, payment.state = refusal, "refused" if refusal else "held"
        if not refusal and request.get("storePaymentMethod"):
            payment.token = self.store(request["shopperReference"], payment.card, payment.psp)
            data = _tokenization(payment)
        reason = REFUSALS[refusal] if refusal else "012345:1142:03/2030"
        self._notify("AUTHORISATION", payment, success=not refusal, reason=reason, data=data)
        is_manual = request.get("additionalData", {}).get("manualCapture") == "true"
        is_manual &= payment.card.brand != "ideal"
        if not refusal and not payment.amount["value"]:
            payment.state = "expired"
        elif not refusal and not is_manual:
            self._take(payment, payment.amount["value"], new_psp())
        return _result(payment)

    def store(self, shopper, card=None, first_psp=None):
        token = new_psp()
        self.tokens[token] = shopper, card or Card(), first_psp or new_psp()
        return token

    # Modifications. Each is accepted, and only its webhook says whether it worked.

    def find(self, psp):
        if psp not in self.payments:
            raise ApiError(422, "167", "Original pspReference required for this operation")
        return self.payments[psp]

    def capture(self, psp, amount, reference=None):
        payment, own, failure = self.find(psp), new_psp(), None
        if payment.state != "held" or self.rejects_captures:
            failure = "Operation maximum period allowed, or insufficient balance on payment"
        elif not _fits(amount, payment, payment.amount["value"]):
            failure = "Insufficient balance on payment"
        else:
            payment.capture_reference = reference
            self._take(payment, amount["value"], own)
        self._modified("CAPTURE", payment, own, amount, reference, failure)
        return own

    def _take(self, payment, value, own):
        payment.state, payment.captured, payment.capture_psp = "captured", value, own
        self._book("Settled", payment, own, value, fee=value // 50)

    def cancel(self, psp, reference=None, code="CANCELLATION"):
        payment, own = self.find(psp), new_psp()
        failure = None if payment.state == "held" else "Insufficient balance on payment"
        if not failure:
            payment.state = "cancelled"
        self._modified(code, payment, own, payment.amount, reference, failure)
        return own

    def refund(self, psp, amount, reference=None):
        payment, own, failure = self.find(psp), new_psp(), None
        if not payment.captured:
            failure = "Transaction hasn't been captured, refund not possible"
        elif not _fits(amount, payment, payment.captured - payment.refunded):
            failure = "Insufficient balance on payment"
        else:
            payment.refunds[own] = amount["value"], reference
            self._book("Refunded", payment, own, -amount["value"])
        self._modified("REFUND", payment, own, amount, reference, failure)
        return own

    # What happens afterwards.

    def expire(self, psp):
        payment = self.payments[psp]
        if payment.state == "held":
            payment.state = "expired"
        self._notify("EXPIRE", payment)

    def close_offer(self, psp):
        self.payments[psp].state = "expired"
        self._notify("OFFER_CLOSED", self.payments[psp])

    def fail_capture(self, psp):
        payment = self.payments[psp]
        payment.failed_capture, payment.captured = payment.captured, 0
        (row,) = (each for each in self._unsettled if each[2] == payment.capture_psp)
        self._unsettled.remove(row)
        self.balance -= row[3] - row[4]
        self._about_capture("CAPTURE_FAILED", payment, payment.failed_capture, "Capture Failed")

    def recapture(self, psp, *, keeps_reference=False):
        payment = self.payments[psp]
        own = payment.capture_psp if keeps_reference else new_psp()
        self._take(payment, payment.failed_capture, own)
        self._about_capture("CAPTURE", payment, payment.captured, "Transaction Recaptured")

    def _about_capture(self, code, payment, value, reason):
        amount = payment.amount | {"value": value}
        self._modified(code, payment, payment.capture_psp, amount, payment.capture_reference)
        self.items[-1]["reason"] = reason

    def undo_refund(self, own, code="REFUND_FAILED"):
        """Or REFUNDED_REVERSED."""
        (payment,) = (each for each in self.payments.values() if own in each.refunds)
        value, reference = payment.refunds.pop(own)
        self._book("RefundedReversed", payment, own, value)
        self._modified(code, payment, own, payment.amount | {"value": value}, reference)

    def open_dispute(self, psp, value, code="CHARGEBACK"):
        own = new_psp()
        self._disputes[own] = self.payments[psp], value
        self.move_dispute(own, code)
        return own

    def move_dispute(self, own, code, *, names_dispute=True):
        """Without an account setting, some events have only the payment's reference."""
        payment, value = self._disputes[own]
        if code == "CHARGEBACK":
            self._book("Chargeback", payment, own, -value, fee=CHARGEBACK_FEE)
        elif code == "SECOND_CHARGEBACK":
            self._book("SecondChargeback", payment, own, -value)
        elif code == "CHARGEBACK_REVERSED":
            self._book("ChargebackReversed", payment, own, value)
        amount, reference = payment.amount | {"value": value}, payment.request["reference"]
        item = self._item(code, own if names_dispute else payment.psp, amount, reference)
        item["reason"] = "Other Fraud-Card Absent Environment"
        if names_dispute:
            item["originalReference"] = payment.psp
        if code in ("CHARGEBACK", "NOTIFICATION_OF_CHARGEBACK", "REQUEST_FOR_INFORMATION"):
            due = datetime.fromtimestamp(self._now() + 18 * DAY, UTC).isoformat()
            item["additionalData"] = {"chargebackReasonCode": " 10.4", "defensePeriodEndsAt": due}
        self.items.append(item)

    # Settlement.

    def _book(self, word, payment, own, value, fee=0):
        self._unsettled.append((word, payment, own, value, fee, self._now()))
        self.balance += value - fee

    def close_batch(self):
        """Returns its settlement details report, which is announced too. Nothing is paid out."""
        number, text = len(self.reports) + 1, io.StringIO()
        rows = [self._row(number, *movement) for movement in self._unsettled]
        writer = csv.DictWriter(text, rows[0])
        writer.writeheader()
        writer.writerows(rows)
        name, self._unsettled = f"settlement_detail_report_batch_{number}.csv", []
        self.reports[name] = text.getvalue().encode()
        self.announce_report(name)
        return self.reports[name]

    def announce_report(self, name):
        item = self._item("REPORT_AVAILABLE", name, {"currency": "EUR", "value": 0}, "")
        url = f"{self._url()}/reports/download/MerchantAccount/{self._account}/{name}"
        self.items.append(item | {"reason": url})

    def _row(self, number, word, payment, own, value, fee, at):
        currency = payment.amount["currency"]

        def major(minor):
            return Decimal(minor).scaleb(-DECIMALS.get(currency, 2)) if minor > 0 else ""

        return {
            "Company Account": "Company",
            "Merchant Account": self._account,
            "Psp Reference": payment.psp,
            "Merchant Reference": payment.request["reference"],
            "Creation Date": f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}",
            "TimeZone": "UTC",
            "Type": word,
            "Modification Reference": own,
            "Gross Currency": currency,
            "Gross Debit (GC)": major(-value),
            "Gross Credit (GC)": major(value),
            "Exchange Rate": 1,
            "Net Currency": currency,
            "Net Debit (NC)": major(fee - value),
            "Net Credit (NC)": major(value - fee),
            "Commission (NC)": major(fee),
            "Batch Number": number,
        }

    # Webhooks.

    def _notify(self, code, payment, *, success=True, reason="", data=None):
        item = self._item(code, payment.psp, payment.amount, payment.request["reference"], success)
        more = {"reason": reason, "paymentMethod": payment.card.brand, "additionalData": data or {}}
        self.items.append(item | more)

    def _modified(self, code, payment, own, amount, reference, failure=None):
        by_payment = payment.request["reference"]
        named = {"own": reference or by_payment, "payment": by_payment, "none": ""}
        item = self._item(code, own, amount, named[self.names_modifications_by], not failure)
        self.items.append(item | {"originalReference": payment.psp, "reason": failure or ""})

    def _item(self, code, psp, amount, reference, success=True):
        return {
            "amount": amount,
            "eventCode": code,
            "eventDate": datetime.fromtimestamp(self._now(), UTC).isoformat(),
            "merchantAccountCode": self._account,
            "merchantReference": reference,
            "pspReference": psp,
            "success": "true" if success else "false",
        }


def _fits(amount, payment, room):
    return amount["currency"] == payment.amount["currency"] and 0 < amount["value"] <= room


def _tokenization(payment):
    return {
        "tokenization.shopperReference": payment.request["shopperReference"],
        "tokenization.storedPaymentMethodId": payment.token,
        "tokenization.store.operationType": "created",
    }


def _result(payment):
    """As Adyen's examples have it, a refusal states no amount."""
    result = {"pspReference": payment.psp, "merchantReference": payment.request["reference"]}
    brand, is_bank = payment.card.brand, payment.card.brand == "ideal"
    data = (
        {} if is_bank else {"cardSummary": "1142", "expiryDate": "3/2030", "paymentMethod": brand}
    )
    if payment.card.advice:
        data["merchantAdviceCode"] = payment.card.advice
    if code := payment.refusal:
        refusal = {"refusalReason": REFUSALS[code], "refusalReasonCode": str(code)}
        outcome = "Error" if code == 4 else "Refused"
        return result | refusal | {"resultCode": outcome, "additionalData": data}
    return result | {
        "resultCode": "Authorised",
        "amount": payment.amount,
        "paymentMethod": {"type": "ideal"} if is_bank else {"type": "scheme", "brand": brand},
        "additionalData": data | (_tokenization(payment) if payment.token else {}),
    }
