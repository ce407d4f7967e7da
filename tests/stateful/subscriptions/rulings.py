"""How each request must be answered, worked out from the manual and apart from the model."""

from datetime import datetime

from payonce.clock import to_instant
from payonce_model.core.time import DAY, MINUTE
from payonce_spec.invariants.answers import MAYBE, Prediction
from tests.stateful.orders import rulings
from tests.stateful.orders.rulings import ILLEGAL

INVALID = "invalid_request"
# The fewest and the most days in a period.
LENGTHS = {"day": (1, 1), "week": (7, 7), "month": (28, 31)}


def predict(shelves, now, limit, path, body):
    """Orders and cases are judged as in the orders machine."""
    *_, object_id, command = path.split("/")
    if command == "subscriptions":
        return Prediction.of(_subscribe(shelves, now, limit, body))
    if judge := _CHANGES.get(command):
        return Prediction.of(_amend(judge, shelves, now, limit, shelves.records[object_id], body))
    if judge := _JUDGES.get(command):
        return Prediction.of(judge(shelves, shelves.records[object_id]))
    return rulings.predict(shelves, now, path, body)


def _payments(shelves, subscription):
    ids = {each.id for each in shelves.all("renewal", parent_id=subscription.id)}
    return [each for each in shelves.payments.values() if each.params.owner_id in ids]


def _has_ended(subscription):
    return subscription.state in ("canceled", "lapsed")


def _subscribe(shelves, now, limit, body):
    yield INVALID, body["amount"] > limit
    anchor_at = now
    if given := body.get("anchor_at") or body.get("paid_through_at"):
        anchor_at = to_instant(datetime.fromisoformat(given))
    if order := shelves.records.get(body.get("order_id")):
        yield from _first_order(shelves, order, body)
        anchor_at = order.paid_at or now
    fewest, most = LENGTHS[body["interval"]]
    yield INVALID, anchor_at + most * DAY <= now
    yield INVALID, anchor_at + fewest * DAY <= now and MAYBE
    holders = body["reference"] and shelves.all("subscription", reference=body["reference"])
    yield "reference_in_use", holders and _keeps_its_reference(shelves, holders[-1])


def _first_order(shelves, order, body):
    """These orders are paid by card alone."""
    yield INVALID, order.customer_id != body["customer_id"]
    yield "already_exists", shelves.all("subscription", parent_id=order.id)
    yield ILLEGAL, order.state != "paid"
    payment = shelves.payments[order.card.payment_id]
    yield ILLEGAL, payment.amount_refunded + payment.amount_charged_back >= payment.amount_captured


def _keeps_its_reference(shelves, holder):
    payments = _payments(shelves, holder)
    waiting = [each for each in payments if each.is_open]
    if _has_ended(holder):
        return any(dict(each.params.metadata)["prompt"] != "collection" for each in waiting)
    is_signup = not holder.parent_id and holder.anchor_at < holder.created_at + MINUTE
    is_signup &= not holder.prepaid_until_at
    has_failed = is_signup and payments and not waiting and not any(p.is_paid for p in payments)
    # One that has been given its new method is not waiting for one.
    return not has_failed or holder.is_method_untried


def _cancel(shelves, subscription):
    yield ILLEGAL, _has_ended(subscription)


def _collect(shelves, renewal):
    yield ILLEGAL, renewal.state != "unpaid"
    subscription = shelves.records[renewal.parent_id]
    payments = _payments(shelves, subscription)
    yield ILLEGAL, any(each.is_open for each in payments)
    stolen = (p.params.payment_method for p in payments if p.failure_reason == "stolen_card")
    yield ILLEGAL, subscription.payment_method in (None, *stolen)


def _waive(shelves, renewal):
    yield ILLEGAL, renewal.state != "unpaid"
    own = (each for each in shelves.payments.values() if each.params.owner_id == renewal.id)
    yield ILLEGAL, any(each.is_open for each in own)


def _amend(judge, shelves, now, limit, subscription, body):
    yield ILLEGAL, _has_ended(subscription)
    yield INVALID, body.get("amount", 0) > limit
    # What has fallen due is done first, and may end it, or begin a period.
    is_overdue = subscription.is_due(now)
    yield ILLEGAL, is_overdue and MAYBE
    for code, applies in judge(shelves, now, subscription, body):
        yield code, applies and (MAYBE if is_overdue else True)


def _pause(shelves, now, subscription, body):
    yield ILLEGAL, subscription.state != "active"
    yield ILLEGAL, shelves.all("renewal", "due", parent_id=subscription.id)
    yield ILLEGAL, any(each.is_open for each in _payments(shelves, subscription))


def _resume(shelves, now, subscription, body):
    yield ILLEGAL, subscription.state != "paused" and not subscription.cancel_at


def _change(shelves, now, subscription, body):
    yield ILLEGAL, subscription.cancel_at
    plan = subscription.plan
    is_same = (body["amount"], body["interval"] or plan.interval) == (plan.amount, plan.interval)
    is_trial = subscription.state == "pending" and not subscription.period
    if body["when"] == "now" and not is_same and not is_trial:
        yield from _pause(shelves, now, subscription, body)
        yield ILLEGAL, subscription.paid_through_at != subscription.period_ends_at
        yield ILLEGAL, subscription.disputed_payment_ids


# By the last word of the path. A method that is new is never refused.
_CHANGES = {"change": _change, "pause": _pause, "resume": _resume}
_JUDGES = {"cancel": _cancel, "collect": _collect, "waive": _waive}
