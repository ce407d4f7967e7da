"""What follows a charge: refunds, disputes and payouts."""

from tests.support.stripe_double.books import ApiError
from tests.support.stripe_double.intents import check_amount

DISPUTE_FEE = 1500
TIME_FOR_EVIDENCE = 10 * 24 * 3600
INQUIRY = ("warning_needs_response", "warning_under_review", "warning_closed")
CLOSED = ("won", "lost", "warning_closed", "prevented")
MONEY_IS_OURS = (*INQUIRY, "won", "prevented")


def _captured_charge(books, intent_id):
    intent = books.get("payment_intent", intent_id)
    if intent["status"] != "succeeded":
        raise ApiError(f"This PaymentIntent ({intent_id}) does not have a successful charge.")
    return books.get("charge", intent["latest_charge"])


class Refunds:
    def __init__(self, books):
        self._books = books
        self.first_status = "succeeded"

    def create(self, params):
        books = self._books
        intent_id = params.get("payment_intent")
        intent_id = intent_id or books.get("charge", params.get("charge"))["payment_intent"]
        charge = _captured_charge(books, intent_id)
        if books.all("dispute", charge=charge["id"], is_charge_refundable=False):
            raise ApiError("The charge has been charged back.", "charge_disputed")
        left = charge["amount_captured"] - charge["amount_refunded"]
        if not left:
            raise ApiError("The charge has already been refunded.", "charge_already_refunded")
        amount = params.get("amount", left)
        check_amount(amount, charge["currency"])
        if amount > left:
            raise ApiError("The amount is greater than what is unrefunded.", param="amount")
        refund = books.add(
            "refund",
            charge=charge["id"],
            payment_intent=intent_id,
            amount=amount,
            currency=charge["currency"],
            status=self.first_status,
            reason=params.get("reason"),
            metadata=params.get("metadata", {}),
        )
        refund["balance_transaction"] = books.move(refund, "refund", "refund", -amount)["id"]
        self._count(refund, amount)
        books.announce("refund.created", refund)
        books.announce("charge.refunded", charge)
        return refund

    def in_dashboard(self, intent_id, amount):
        return self.create({"payment_intent": intent_id, "amount": amount})

    def succeed(self, refund_id):
        refund = self._books.get("refund", refund_id)
        refund["status"] = "succeeded"
        self._announce_update(refund)

    def fail(self, refund_id, reason="expired_or_canceled_card"):
        """Also after it has succeeded."""
        refund = self._books.get("refund", refund_id)
        back = self._books.move(refund, "refund_failure", "refund_failure", refund["amount"])
        refund.update(status="failed", failure_reason=reason)
        refund["failure_balance_transaction"] = back["id"]
        self._count(refund, -refund["amount"])
        self._announce_update(refund)
        self._books.announce("refund.failed", refund)

    def _announce_update(self, refund):
        self._books.announce("refund.updated", refund)
        self._books.announce("charge.refund.updated", refund)

    def _count(self, refund, amount):
        charge = self._books.get("charge", refund["charge"])
        charge["amount_refunded"] += amount
        charge["refunded"] = charge["amount_refunded"] == charge["amount_captured"]


class Disputes:
    def __init__(self, books):
        self._books = books
        self.fee_returned_on_a_win = 0

    def open(self, intent_id, amount=None, status="needs_response"):
        charge = _captured_charge(self._books, intent_id)
        charge["disputed"] = True
        dispute = self._books.add(
            "dispute",
            charge=charge["id"],
            payment_intent=intent_id,
            amount=amount or charge["amount_captured"],
            currency=charge["currency"],
            reason="fraudulent",
            evidence_details={"due_by": self._books.clock() + TIME_FOR_EVIDENCE},
            metadata={},
            balance_transactions=[],
        )
        self._become(dispute, status, "created")
        return dispute

    def move(self, dispute_id, status):
        dispute = self._books.get("dispute", dispute_id)
        self._become(dispute, status, "closed" if status in CLOSED else "updated")

    def _become(self, dispute, status, event_name):
        moves, amount = dispute["balance_transactions"], dispute["amount"]
        was_ours, is_ours = sum(move["amount"] for move in moves) == 0, status in MONEY_IS_OURS
        dispute.update(status=status, is_charge_refundable=is_ours)
        event_names = [event_name]
        if was_ours and not is_ours:
            moves.append(self._books.move(dispute, "adjustment", "dispute", -amount, DISPUTE_FEE))
            event_names.append("funds_withdrawn")
        elif is_ours and not was_ours:
            fee = -self.fee_returned_on_a_win
            moves.append(self._books.move(dispute, "adjustment", "dispute_reversal", amount, fee))
            event_names.append("funds_reinstated")
        for name in event_names:
            self._books.announce(f"charge.dispute.{name}", dispute)


class Payouts:
    def __init__(self, books):
        self._books = books
        self._paid_by = {}

    def make(self, currency="usd", *, automatic=True, reconciled=True):
        """Pays out all that no earlier payout did."""
        books = self._books
        moves = books.all("balance_transaction", currency=currency)
        moves = [move for move in moves if move["id"] not in self._paid_by]
        progress = "completed" if reconciled else "in_progress"
        payout = books.add(
            "payout",
            amount=sum(move["net"] for move in moves),
            currency=currency,
            status="in_transit",
            automatic=automatic,
            reconciliation_status=progress if automatic else "not_applicable",
            arrival_date=books.clock(),
            method="standard",
            type="bank_account",
            metadata={},
            **dict.fromkeys(("failure_code", "failure_balance_transaction")),
        )
        own = books.move(payout, "payout", "payout", -payout["amount"])
        payout["balance_transaction"] = own["id"]
        self._paid_by |= {move["id"]: payout["id"] for move in [*moves, own]}
        books.announce("payout.created", payout)
        return payout

    def arrive(self, payout_id):
        payout = self._books.get("payout", payout_id)
        payout["status"] = "paid"
        self._books.announce("payout.paid", payout)

    def fail(self, payout_id):
        """Also after it was paid."""
        payout = self._books.get("payout", payout_id)
        back = self._books.move(payout, "payout_failure", "payout_reversal", payout["amount"])
        payout.update(status="failed", failure_code="account_closed")
        payout["failure_balance_transaction"] = back["id"]
        self._books.announce("payout.failed", payout)

    def itemise(self, payout_id, moves):
        payout = self._books.get("payout", payout_id)
        if not payout["automatic"]:
            raise ApiError("Only automatic payouts can be itemised.", param="payout")
        if payout["reconciliation_status"] != "completed":
            return []
        return [move for move in moves if self._paid_by.get(move["id"]) == payout_id]
