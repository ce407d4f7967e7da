"""A settlement line in place of a webhook that never came.

A provider that cannot be looked up says what became of a payment in two ways only: by webhook, and
in its settlement files. So there a line is heard as its webhook would have been.
"""

from dataclasses import dataclass

from payonce_model.core.calls import ChargeSeen, ChargeStatus, DisputeSeen, Observation, RefundSeen
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.time import Instant
from payonce_model.lifecycles.dispute import LOST, OPEN, WON
from payonce_model.lifecycles.refund import PENDING, RETURNED, SUCCEEDED
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Notified
from payonce_model.payments.records import Payment

_REFUNDS = {"refund": SUCCEEDED, "refund_return": RETURNED}
_DISPUTES = {"chargeback": OPEN, "chargeback_reversal": WON}


@dataclass(frozen=True)
class LineSeen:
    """What a line says of a payment."""

    kind: str
    money: Money  # the customer's
    charge_id: str
    source_id: str | None = None
    # It may have our id for a refund in it.
    reference: str | None = None
    occurred_at: Instant | None = None
    # Of a chargeback: it cannot be contested.
    is_final: bool = False


def hear_line(draft: Draft, payment_id: str, told: LineSeen) -> None:
    if seen := as_reported(draft.read(Payment, payment_id), told):
        decide(draft, payment_id, Notified(seen))


def as_reported(payment: Payment, told: LineSeen) -> Observation | None:
    """None if the line does not say enough, and so is for a person."""
    ids, at = (payment.id, told.charge_id), told.occurred_at
    amount, currency = told.money.amount, told.money.currency
    if told.kind == "capture":
        # The line has only what was captured. For 0, the payment's own amount is taken.
        return ChargeSeen(*ids, ChargeStatus.CAPTURED, 0, currency, amount, occurred_at=at)
    if told.source_id is None:
        return None
    if told.kind in _DISPUTES:
        status = LOST if told.is_final else _DISPUTES[told.kind]
        return DisputeSeen(*ids, told.source_id, status, amount, currency, occurred_at=at)
    if told.kind not in _REFUNDS:
        return None
    ours = next((r.id for r in payment.refunds if r.id in (told.reference or "").split(".")), None)
    is_known = any(each.provider_refund_id == told.source_id for each in payment.refunds)
    # Taken for a refund that was made without us, one of ours would be booked twice.
    may_be_ours = any(r.state is PENDING and not r.provider_refund_id for r in payment.refunds)
    if may_be_ours and not (ours or is_known):
        return None
    state = _REFUNDS[told.kind]
    return RefundSeen(*ids, told.source_id, ours, state, amount, currency, occurred_at=at)
