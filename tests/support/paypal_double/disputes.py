"""Inquiries and claims, which PayPal decides, and chargebacks, which a card's issuer does.

While PayPal's own case is open, its money is on hold, and is taken only if the seller loses.
A chargeback takes the money and a fee at once.
"""

from decimal import Decimal

from tests.support.paypal_double.books import (
    DAY,
    ApiError,
    found,
    link,
    money,
    new_id,
    seconds_of,
    stamp,
    value_of,
)

CHARGEBACK_FEE = Decimal(20)
_SUMMARY = ("dispute_id", "create_time", "update_time", "reason", "status", "dispute_amount")
KINDS = {
    "inquiry": ("INQUIRY", "INTERNAL"),
    "claim": ("CHARGEBACK", "INTERNAL"),
    "chargeback": ("CHARGEBACK", "EXTERNAL"),
}


class Disputes:
    def __init__(self, books, orders):
        self._books, self._orders = books, orders
        self.disputes = {}
        self.unlisted = set()
        self.shows_money_movements = True
        self.lists_reversals_as_refunds = False

    def open(self, order_id, value=None, kind="chargeback"):
        capture, now = self._orders.capture_of(order_id), self._books.now()
        currency = capture["amount"]["currency_code"]
        dispute_id = f"PP-D-{new_id(8)}"
        dispute = self.disputes[dispute_id] = {
            "dispute_id": dispute_id,
            "create_time": stamp(now, ".000Z"),
            "disputed_transactions": [
                {"seller_transaction_id": capture["id"], "gross_amount": capture["amount"]}
            ],
            "reason": "MERCHANDISE_OR_SERVICE_NOT_RECEIVED",
            "status": "WAITING_FOR_SELLER_RESPONSE",
            "dispute_amount": money(value, currency) if value else capture["amount"],
            "dispute_life_cycle_stage": KINDS[kind][0],
            "dispute_channel": KINDS[kind][1],
            "seller_response_due_date": stamp(now + 10 * DAY, ".000Z"),
            "links": [link("self", f"/v1/customer/disputes/{dispute_id}")],
        }
        if kind == "chargeback":
            self._orders.disputed.add(capture["id"])
            self._move(dispute, "T1201", -1)
            self._books.enter("T0106", new_id(), -CHARGEBACK_FEE, currency, parent=capture["id"])
            self._note(dispute, "DEBIT", "CHARGEBACK_FEE", money(CHARGEBACK_FEE, currency))
        else:
            self._enter(dispute, "T1110", -1)
        self._announce(dispute, "CREATED")
        return dispute_id

    def escalate(self, dispute_id):
        dispute = self.disputes[dispute_id]
        dispute |= {"dispute_life_cycle_stage": "CHARGEBACK", "status": "UNDER_REVIEW"}
        self._announce(dispute, "UPDATED")

    def decide(self, dispute_id, outcome, *, was_refunded=False):
        """With `was_refunded`, the seller's own refund has settled it."""
        dispute, is_lost = self.disputes[dispute_id], outcome == "RESOLVED_BUYER_FAVOUR"
        capture = self._orders.captures[_capture_id(dispute)]
        is_appeal = dispute["status"] == "RESOLVED"
        is_ours = dispute["dispute_channel"] == "INTERNAL"
        if is_ours and not is_appeal:
            self._enter(dispute, "T1111", 1)
        if is_lost and is_ours and not was_refunded:
            is_listed = self.lists_reversals_as_refunds
            refund = self._orders.reversal(capture, dispute["dispute_amount"], is_listed=is_listed)
            self._move(dispute, "T1106", -1, refund["id"])
        elif not is_lost and (is_appeal or not is_ours):
            self._move(dispute, "T1202", 1)
        dispute |= {"status": "RESOLVED", "dispute_outcome": {"outcome_code": outcome}}
        dispute.pop("seller_response_due_date", None)
        if is_lost or outcome == "RESOLVED_WITH_PAYOUT":
            dispute["dispute_outcome"]["amount_refunded"] = dispute["dispute_amount"]
        self._orders.disputed.discard(capture["id"])
        self._announce(dispute, "RESOLVED")

    # Endpoints.

    def read(self, call, dispute_id):
        return found(self.disputes, dispute_id)

    def list(self, call):
        query, oldest = call.query, self._books.now() - 180 * DAY
        made, changed = (
            seconds_of(query[name]) if name in query else oldest
            for name in ("start_time", "update_time_after")
        )
        if min(made, changed) < oldest or {"start_time", "disputed_transaction_id"} <= set(query):
            raise ApiError("INVALID_PARAMETER_VALUE", 400)
        items = [
            {name: dispute[name] for name in _SUMMARY}
            for dispute in reversed(self.disputes.values())
            if dispute["dispute_id"] not in self.unlisted
            and query.get("disputed_transaction_id") in (None, _capture_id(dispute))
            and ("start_time" not in query or seconds_of(dispute["create_time"]) >= made)
            and seconds_of(dispute["update_time"]) >= changed
        ]
        size = self._books.page_size(query, 10, 50)
        page, links = self._books.page(items, "dispute_id", call, "next_page_token", size)
        return ({"items": page} if page else {}) | {"links": [link("self", call.path), *links]}

    # Inside.

    def _enter(self, dispute, code, sign, own_id=None):
        amount, parent = dispute["dispute_amount"], _capture_id(dispute)
        moved = sign * value_of(amount), amount["currency_code"]
        self._books.enter(code, own_id or new_id(), *moved, parent=parent)

    def _move(self, dispute, code, sign, own_id=None):
        self._enter(dispute, code, sign, own_id)
        way = "DEBIT" if sign < 0 else "CREDIT"
        self._note(dispute, way, "DISPUTE_SETTLEMENT", dispute["dispute_amount"])

    def _note(self, dispute, way, reason, amount):
        if self.shows_money_movements:
            dispute.setdefault("money_movements", []).append(
                {"affected_party": "SELLER", "amount": amount, "type": way, "reason": reason}
                | {"initiated_time": stamp(self._books.now(), ".000Z")}
            )

    def _announce(self, dispute, what):
        dispute["update_time"] = stamp(self._books.now(), ".000Z")
        self._books.announce(f"CUSTOMER.DISPUTE.{what}", "dispute", dispute)


def _capture_id(dispute):
    return dispute["disputed_transactions"][0]["seller_transaction_id"]
