"""Orders, and the authorizations, captures and refunds that they lead to."""

from dataclasses import dataclass
from decimal import Decimal

from tests.support.paypal_double.books import (
    DAY,
    HOUR,
    ApiError,
    checked,
    found,
    link,
    money,
    new_id,
    seconds_of,
    stamp,
    value_of,
)

ORDER_LIFETIME, HOLD_LIFETIME = 6 * HOUR, 29 * DAY
PAID = ("COMPLETED", "PARTIALLY_REFUNDED", "REFUNDED")
# Beside an object in its own answers, and left out where an order lists it.
_OWN_FIELDS = ("supplementary_data",)


@dataclass(frozen=True)
class Funding:
    """What a payer's money does. A step is a status, or the issue of a 422."""

    authorization: str = "CREATED"
    capture: str = "COMPLETED"
    processor_response: dict | None = None


PAYS = Funding()
REFUSED = Funding("INSTRUMENT_DECLINED")
# The order is COMPLETED all the same.
DENIED = Funding("DENIED", processor_response={"response_code": "5120"})
REVIEWED = Funding("PENDING")
ECHECK = Funding(capture="PENDING")
CAPTURE_DECLINED = Funding(capture="DECLINED")
CAPTURE_REFUSED = Funding(capture="TRANSACTION_REFUSED")


class Orders:
    def __init__(self, books, vault):
        self._books, self._vault = books, vault
        self.orders, self.authorizations, self.captures, self.refunds = {}, {}, {}, {}
        self._funding, self._requests, self._parents = {}, {}, {}
        self.disputed = set()  # the ids of captures
        # Objects that their order does not list, as if it were behind.
        self.unlisted = set()
        self.blocks_duplicate_invoices = True
        # Whether a capture goes back to PENDING while a chargeback is open.
        self.suspends_disputed = False
        self.refund_status = "COMPLETED"

    # What a payer, PayPal or the merchant's staff do.

    def approve(self, order_id, funding=PAYS):
        """Returns the address to which the payer's browser goes back."""
        order = self._order(order_id)
        assert order["status"] in ("CREATED", "PAYER_ACTION_REQUIRED", "APPROVED")
        self._funding[order_id] = funding
        order |= {"status": "APPROVED", "payment_source": {"paypal": _payer()}}
        self._books.announce("CHECKOUT.ORDER.APPROVED", "checkout-order", self.show(order_id))
        url = self._wallet(order_id).get("experience_context", {}).get("return_url", "")
        return f"{url}{'&' if '?' in url else '?'}token={order_id}&PayerID=QYR5Z8XDVJNXQ"

    def end_review(self, order_id, status="CREATED"):
        (authorization,) = self.of(order_id, self.authorizations)
        authorization.pop("status_details")
        self._set(authorization, status)

    def clear(self, order_id, *, pays=True):
        """A pending capture ends."""
        capture = self.of(order_id, self.captures)[-1]
        assert capture.pop("status_details")
        self._end_capture(capture, "COMPLETED" if pays else "DECLINED")

    def refund_on_website(self, order_id, value):
        capture = self.capture_of(order_id)
        return self._refund(capture, money(value, capture["amount"]["currency_code"]), {})

    def end_refund(self, refund_id, status):
        refund = self.refunds[refund_id]
        refund.pop("status_details", None)
        self._set(refund, status)
        if status == "COMPLETED":
            self._pay_refund(refund)
        self._count_refunds(self.captures[self._parents[refund_id]])

    def reversal(self, capture, amount, *, is_listed):
        """PayPal describes money that it has taken back as a refund."""
        refund = self._new_refund(capture, amount, "COMPLETED", {})
        if not is_listed:
            self.unlisted.add(refund["id"])
        self._count_refunds(capture)
        self._books.announce("PAYMENT.CAPTURE.REVERSED", "refund", refund)
        return refund

    def finish_vaulting(self, order_id):
        """Where PayPal answered APPROVED, the token comes later."""
        customer = self._wallet(order_id)["attributes"].get("customer", {})
        token = self._vault.store(self._funding[order_id], customer, order_id)
        vaulted = {"id": token["id"], "status": "VAULTED", "customer": token["customer"]}
        self.orders[order_id]["payment_source"]["paypal"]["attributes"] = {"vault": vaulted}

    def sell_elsewhere(self, value, currency="USD", **unit):
        """Another program's payment, on the same account."""
        unit["amount"] = money(value, currency)
        order_id = self._create({"intent": "CAPTURE", "purchase_units": [unit]})
        self.approve(order_id)
        self.orders[order_id]["status"] = "COMPLETED"
        self._new_capture(order_id, None, unit["amount"], "COMPLETED", is_final=True)
        return order_id

    # For tests to look at.

    def of(self, order_id, objects):
        return [each for each in objects.values() if self._order_id(each["id"]) == order_id]

    def capture_of(self, order_id):
        (capture,) = (each for each in self.of(order_id, self.captures) if each["status"] in PAID)
        return capture

    def refunded(self, capture, statuses=("COMPLETED",)):
        refunds = (r for r in self.refunds.values() if self._parents[r["id"]] == capture["id"])
        return sum(value_of(r["amount"]) for r in refunds if r["status"] in statuses)

    def holds(self):
        self._lapse_holds()
        standing = ("CREATED", "PENDING", "PARTIALLY_CAPTURED")
        return [each for each in self.authorizations.values() if each["status"] in standing]

    def show(self, order_id):
        order, path = self._order(order_id), f"/v2/checkout/orders/{order_id}"
        payments = {}
        for name in ("authorizations", "captures", "refunds"):
            for each in self.of(order_id, getattr(self, name)):
                if each["id"] not in self.unlisted:
                    listed = {k: v for k, v in self._shown(each).items() if k not in _OWN_FIELDS}
                    payments.setdefault(name, []).append(listed)
        links = [link("self", path)]
        rel = {"CREATED": "approve", "PAYER_ACTION_REQUIRED": "payer-action"}.get(order["status"])
        if rel:
            links.append(link(rel, f"https://www.paypal.invalid/checkoutnow?token={order_id}"))
        unit = order["purchase_units"][0] | ({"payments": payments} if payments else {})
        return order | {"purchase_units": [unit], "links": links}

    # Endpoints. One that changes something returns a function that shows its latest state.

    def create(self, call):
        order_id = self._create(call.body)
        if vault_id := self._wallet(order_id).get("vault_id"):
            try:
                self._authorize(order_id, self._vault.funding_of(vault_id))
            except ApiError:
                del self.orders[order_id]
                raise
        return lambda: self.show(order_id)

    def read(self, call, order_id):
        return self.show(order_id)

    def authorize(self, call, order_id):
        order = self._order(order_id)
        vault_id = (call.body or {}).get("payment_source", {}).get("paypal", {}).get("vault_id")
        if order["intent"] != "AUTHORIZE":
            raise ApiError("ACTION_DOES_NOT_MATCH_INTENT")
        if order["status"] == "COMPLETED":
            raise ApiError("ORDER_ALREADY_AUTHORIZED")
        if not vault_id and order["status"] != "APPROVED":
            raise ApiError("ORDER_NOT_APPROVED")
        funding = self._vault.funding_of(vault_id) if vault_id else self._funding[order_id]
        self._authorize(order_id, funding)
        return lambda: self.show(order_id)

    def read_authorization(self, call, authorization_id):
        self._lapse_holds()
        return found(self.authorizations, authorization_id)

    def capture(self, call, authorization_id):
        hold, body = self.read_authorization(call, authorization_id), call.body or {}
        order_id, amount = self._order_id(hold["id"]), checked(body.get("amount", hold["amount"]))
        if self._books.now() >= seconds_of(hold["expiration_time"]):
            raise ApiError("AUTHORIZATION_EXPIRED")
        if issue := {
            "VOIDED": "AUTHORIZATION_VOIDED",
            "CAPTURED": "AUTHORIZATION_ALREADY_CAPTURED",
            "DENIED": "AUTHORIZATION_DENIED",
            "PENDING": "TRANSACTION_REFUSED",
        }.get(hold["status"]):
            raise ApiError(issue)
        if amount["currency_code"] != hold["amount"]["currency_code"]:
            raise ApiError("AUTH_CAPTURE_CURRENCY_MISMATCH")
        earlier = (c for c in self.of(order_id, self.captures) if c["status"] != "DECLINED")
        total = value_of(amount) + sum(value_of(each["amount"]) for each in earlier)
        if total > value_of(hold["amount"]) * Decimal("1.15"):
            raise ApiError("MAX_CAPTURE_AMOUNT_EXCEEDED")
        status, is_final = self._funding[order_id].capture, body.get("final_capture", False)
        if status not in ("COMPLETED", "PENDING", "DECLINED"):
            raise ApiError(status)
        if status != "DECLINED":
            self._set(hold, "CAPTURED" if is_final else "PARTIALLY_CAPTURED")
        capture = self._new_capture(order_id, hold["id"], amount, status, is_final=is_final)
        return lambda: capture

    def void(self, call, authorization_id):
        hold = self.read_authorization(call, authorization_id)
        if issue := {
            "VOIDED": "PREVIOUSLY_VOIDED",
            "CAPTURED": "PREVIOUSLY_CAPTURED",
            "DENIED": "CANNOT_BE_VOIDED",
            "PENDING": "CANNOT_BE_VOIDED",
        }.get(hold["status"]):
            raise ApiError(issue)
        self._void(hold)
        return lambda: hold

    def read_capture(self, call, capture_id):
        return self._shown(found(self.captures, capture_id))

    def refund(self, call, capture_id):
        capture, body = found(self.captures, capture_id), call.body or {}
        left = value_of(capture["amount"]) - self.refunded(capture, ("COMPLETED", "PENDING"))
        currency = capture["amount"]["currency_code"]
        amount = checked(body["amount"]) if "amount" in body else money(left, currency)
        invoices = {refund.get("invoice_id") for refund in self.refunds.values()} - {None}
        for is_refused, issue in (
            (capture["status"] == "PENDING", "PENDING_CAPTURE"),
            (capture["status"] not in PAID, "REFUND_NOT_ALLOWED"),
            (self._age(capture) > 180 * DAY, "REFUND_TIME_LIMIT_EXCEEDED"),
            (capture_id in self.disputed, "TRANSACTION_DISPUTED"),
            (amount["currency_code"] != currency, "REFUND_CAPTURE_CURRENCY_MISMATCH"),
            (left == 0, "CAPTURE_FULLY_REFUNDED"),
            (value_of(amount) > left, "REFUND_AMOUNT_EXCEEDED"),
            (
                self.blocks_duplicate_invoices and body.get("invoice_id") in invoices,
                "DUPLICATE_INVOICE_ID",
            ),
        ):
            if is_refused:
                raise ApiError(issue)
        refund = self._refund(capture, amount, body)
        return lambda: refund

    def read_refund(self, call, refund_id):
        return found(self.refunds, refund_id)

    # Inside.

    def _shown(self, item):
        is_suspended = self.suspends_disputed and item["id"] in self.disputed
        pending = {"status": "PENDING", "status_details": {"reason": "CHARGEBACK"}}
        return item | pending if is_suspended else item

    def _create(self, body):
        (unit,) = body["purchase_units"]
        unit = {"reference_id": "default"} | unit | {"amount": checked(unit["amount"])}
        self._check_invoice(unit)
        wallet = body.get("payment_source", {}).get("paypal")
        order_id = new_id()
        self._requests[order_id] = body
        self.orders[order_id] = {
            "id": order_id,
            "intent": body["intent"],
            "status": "CREATED" if wallet is None else "PAYER_ACTION_REQUIRED",
            "purchase_units": [unit],
            "create_time": stamp(self._books.now()),
        } | ({} if wallet is None else {"payment_source": {"paypal": {}}})
        return order_id

    def _check_invoice(self, unit):
        paid = {c.get("invoice_id") for c in self.captures.values() if c["status"] in PAID}
        if self.blocks_duplicate_invoices and unit.get("invoice_id") in paid - {None}:
            raise ApiError("DUPLICATE_INVOICE_ID")

    def _order(self, order_id):
        self._lapse_holds()
        order = found(self.orders, order_id)
        if order["status"] != "COMPLETED" and self._age(order) > ORDER_LIFETIME:
            raise ApiError("INVALID_RESOURCE_ID", 404)
        return order

    def _wallet(self, order_id):
        return self._requests[order_id].get("payment_source", {}).get("paypal", {})

    def _order_id(self, object_id):
        while object_id in self._parents:
            object_id = self._parents[object_id]
        return object_id

    def _age(self, item):
        return self._books.now() - seconds_of(item["create_time"])

    def _set(self, item, status):
        item |= {"status": status, "update_time": stamp(self._books.now())}

    def _new(self, objects, parent_id, amount, status, source, path, **fields):
        item = {"id": new_id(), "amount": amount, "create_time": stamp(self._books.now())} | fields
        item |= {name: source[name] for name in ("custom_id", "invoice_id") if name in source}
        item["links"] = [link("self", f"/v2/payments/{path}/{item['id']}")]
        self._set(item, status)
        objects[item["id"]], self._parents[item["id"]] = item, parent_id
        return item

    def _authorize(self, order_id, funding):
        order, status = self.orders[order_id], funding.authorization
        (unit,) = order["purchase_units"]
        self._check_invoice(unit)
        if status not in ("CREATED", "PENDING", "DENIED"):
            raise ApiError(status)
        self._funding[order_id] = funding
        order |= {"status": "COMPLETED", "payment_source": {"paypal": _payer()}}
        hold = self._new(
            *(self.authorizations, order_id, unit["amount"], status, unit, "authorizations"),
            expiration_time=stamp(self._books.now() + HOLD_LIFETIME),
            supplementary_data={"related_ids": {"order_id": order_id}},
        )
        hold["links"].append(link("up", f"/v2/checkout/orders/{order_id}"))
        if funding.processor_response:
            hold["processor_response"] = funding.processor_response
        if status == "PENDING":
            hold["status_details"] = {"reason": "PENDING_REVIEW"}
        if status == "DENIED":
            return
        held = value_of(unit["amount"]), unit["amount"]["currency_code"]
        self._books.enter("T1300", hold["id"], *held, about=unit, transaction_status="P")
        self._books.announce("PAYMENT.AUTHORIZATION.CREATED", "authorization", hold)
        if "vault" in self._wallet(order_id).get("attributes", {}):
            order["payment_source"]["paypal"]["attributes"] = {"vault": {"status": "APPROVED"}}
            if not self._vault.is_slow:
                self.finish_vaulting(order_id)

    def _lapse_holds(self):
        for hold in self.authorizations.values():
            if hold["status"] == "CREATED" and self._age(hold) >= HOLD_LIFETIME:
                self._void(hold)

    def _void(self, hold):
        self._set(hold, "VOIDED")
        self._books.announce("PAYMENT.AUTHORIZATION.VOIDED", "authorization", hold)

    def _new_capture(self, order_id, hold_id, amount, status, *, is_final):
        related = {"order_id": order_id} | ({"authorization_id": hold_id} if hold_id else {})
        unit = self.orders[order_id]["purchase_units"][0]
        capture = self._new(
            *(self.captures, hold_id or order_id, amount, status, unit, "captures"),
            final_capture=is_final,
            supplementary_data={"related_ids": related},
        )
        up = f"payments/authorizations/{hold_id}" if hold_id else f"checkout/orders/{order_id}"
        capture["links"].append(link("up", f"/v2/{up}"))
        if status == "PENDING":
            capture["status_details"] = {"reason": "ECHECK"}
            self._books.announce("PAYMENT.CAPTURE.PENDING", "capture", capture)
        else:
            self._end_capture(capture, status)
        return capture

    def _end_capture(self, capture, status):
        self._set(capture, status)
        if status == "DECLINED":
            self._books.announce("PAYMENT.CAPTURE.DECLINED", "capture", capture)
            return
        gross, currency = value_of(capture["amount"]), capture["amount"]["currency_code"]
        fee = min(gross, value_of(money(gross * Decimal("0.03") + Decimal("0.30"), currency)))
        capture["seller_receivable_breakdown"] = {
            "gross_amount": capture["amount"],
            "paypal_fee": money(fee, currency),
            "net_amount": money(gross - fee, currency),
        }
        hold_id = capture["supplementary_data"]["related_ids"].get("authorization_id")
        self._books.enter(
            "T0006", capture["id"], gross, currency, fee=-fee, parent=hold_id, about=capture
        )
        self._books.announce("PAYMENT.CAPTURE.COMPLETED", "capture", capture)

    def _new_refund(self, capture, amount, status, body):
        # What the request does not name, the refund takes from its capture.
        refund = self._new(self.refunds, capture["id"], amount, status, capture | body, "refunds")
        refund["links"].append(link("up", f"/v2/payments/captures/{capture['id']}"))
        return refund

    def _refund(self, capture, amount, body):
        refund = self._new_refund(capture, amount, self.refund_status, body)
        if refund["status"] == "PENDING":
            refund["status_details"] = {"reason": "ECHECK"}
        elif refund["status"] == "COMPLETED":
            self._pay_refund(refund)
        self._count_refunds(capture)
        return refund

    def _pay_refund(self, refund):
        amount, capture = refund["amount"], self.captures[self._parents[refund["id"]]]
        currency = amount["currency_code"]
        refund["seller_payable_breakdown"] = {
            "gross_amount": amount,
            "paypal_fee": money(0, currency),
            "net_amount": amount,
            "total_refunded_amount": money(self.refunded(capture), currency),
        }
        self._books.enter(
            "T1107", refund["id"], -value_of(amount), currency, parent=capture["id"], about=refund
        )
        self._books.announce("PAYMENT.CAPTURE.REFUNDED", "refund", refund)

    def _count_refunds(self, capture):
        refunded = self.refunded(capture)
        is_whole = refunded >= value_of(capture["amount"])
        self._set(capture, PAID[bool(refunded) + is_whole])


def _payer():
    return {"email_address": "payer@example.com", "account_id": "QYR5Z8XDVJNXQ"}
