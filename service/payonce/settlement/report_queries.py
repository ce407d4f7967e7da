"""The sums behind the closing report. Each query gives one row a currency, or a few."""

from typing import Any

from sqlalchemy import ClauseElement, ScalarSelect, case, exists, func, select

from payonce.db.paging import matching
from payonce.db.schema import cases, payments, payouts, postings, reconciliation_runs
from payonce.db.schema import fee_differences as differences
from payonce.db.schema import settlement_lines as lines
from payonce.settlement.fees import IS_ITS_DIFFERENCE
from payonce.settlement.queries import CAPTURES, LINE_FOR, is_payment_of, within
from payonce_model.core.ledger import Movement
from payonce_model.core.time import Instant

Bound = Instant | None


def shown_by_payments(merchant_id: str) -> ClauseElement:
    amounts = ("captured", "refunded", "charged_back", "disputed", "owed")
    sums = (func.sum(payments.c[f"amount_{name}"]).label(name) for name in amounts)
    query = select(payments.c.currency, *sums).where(payments.c.merchant_id == merchant_id)
    return query.group_by(payments.c.currency)


def movements(merchant_id: str, start: Bound, end: Bound) -> ClauseElement:
    """Our captures, refunds and chargebacks, by whether a line has matched each."""
    is_capture = postings.c.movement == Movement.CAPTURE.value
    kind = case(LINE_FOR, value=postings.c.movement, else_="capture")
    is_matched = exists().where(
        lines.c.merchant_id == merchant_id,
        lines.c.charge_id == payments.c.provider_charge_id,
        lines.c.verdict == "matched",
        (is_capture & lines.c.kind.in_(CAPTURES))
        | ((lines.c.kind == kind) & (lines.c.part_id == postings.c.cause_id))
        | ((lines.c.kind == "refunded_capture") & (postings.c.movement == Movement.REFUND.value)),
    )
    each = (
        select(postings.c.currency, kind.label("kind"), is_matched.label("is_matched"))
        .add_columns(postings.c.amount)
        .join_from(postings, payments, is_payment_of(postings))
        .where(postings.c.merchant_id == merchant_id, *within(postings.c.created_at, start, end))
        .where(postings.c.movement.in_([Movement.CAPTURE.value, *LINE_FOR]))
        .subquery()
    )
    groups = each.c["currency", "kind", "is_matched"]
    return select(*groups, func.count(), func.sum(each.c.amount)).group_by(*groups)


def unaccounted_lines(merchant_id: str, start: Bound, end: Bound) -> ClauseElement:
    """Adjustments, and lines whose type is unknown: on record, and not in the ledger."""
    query = select(lines.c.currency, func.count(), func.sum(lines.c.net)).where(
        lines.c.merchant_id == merchant_id,
        lines.c.kind.in_(("adjustment", "unknown")),
        lines.c.type != "partial_capture_reversal",
        *within(lines.c.created_at, start, end),
    )
    return query.group_by(lines.c.currency)


def fee_differences(merchant_id: str, start: Bound, end: Bound) -> ClauseElement:
    query = select(differences.c.currency, func.count(), func.sum(differences.c.amount))
    query = query.join_from(differences, lines, IS_ITS_DIFFERENCE).where(
        differences.c.merchant_id == merchant_id,
        differences.c.amount != 0,
        *within(lines.c.created_at, start, end),
    )
    return query.group_by(differences.c.currency)


def lines_without_payout(merchant_id: str, start: Bound, end: Bound) -> ClauseElement:
    is_paid_out = exists().where(
        payouts.c.merchant_id == merchant_id,
        payouts.c.batch == lines.c.batch,
        payouts.c.currency == lines.c.currency,
    )
    # A plain row stands in for our capture only until a line of the balance itemizes it.
    other = lines.alias()
    is_itemized_too = exists().where(
        other.c.merchant_id == merchant_id,
        other.c.charge_id == lines.c.charge_id,
        other.c.is_itemized == 1,
    )
    counts = (lines.c.is_itemized == 1) | ((lines.c.verdict == "matched") & ~is_itemized_too)
    query = select(lines.c.currency, func.count(), func.sum(lines.c.net)).where(
        lines.c.merchant_id == merchant_id,
        ~is_paid_out,
        counts,
        *within(lines.c.created_at, start, end),
    )
    return query.group_by(lines.c.currency)


def with_operations(merchant_id: str) -> ClauseElement:
    """The records of payments that have a provider call outstanding."""
    has_some = payments.c.record.contains('"operations":[{', autoescape=True)
    return select(payments.c.record).where(payments.c.merchant_id == merchant_id, has_some)


def open_cases(merchant_id: str) -> ClauseElement:
    query = select(cases.c.kind, func.count(), func.min(cases.c.created_at))
    return (
        query.where(*matching(cases, merchant_id=merchant_id, state="open"))
        .group_by("kind")
        .order_by("kind")
    )


def finished_runs(merchant_id: str, start: Bound, end: Bound) -> ClauseElement:
    """Those whose period meets this one. A run without an end covers nothing later than itself."""
    run = reconciliation_runs.c
    return (
        select(run.record)
        .where(*matching(reconciliation_runs, merchant_id=merchant_id, state="finished"))
        .where(*within(func.coalesce(run.end_at - 1, run.created_at), start, None))
        .where(*within(func.coalesce(run.start_at, 0), None, end))
        .order_by(run.position)
    )


# The rows that tie a payment's owner to a payout.


def owned_captures(merchant_id: str, start: Bound, end: Bound) -> ClauseElement:
    """Each with the batch and currency of the line that matched it, if one has."""

    def of_its_line(name: str) -> ScalarSelect[Any]:
        query = select(lines.c[name]).where(
            lines.c.merchant_id == merchant_id,
            lines.c.charge_id == payments.c.provider_charge_id,
            lines.c.kind.in_(CAPTURES),
            lines.c.verdict == "matched",
            lines.c.batch.is_not(None),
        )
        return query.limit(1).scalar_subquery()

    return (
        select(payments.c.id, payments.c.record, postings.c.amount, postings.c.currency)
        .add_columns(
            of_its_line("batch").label("batch"), of_its_line("currency").label("settled_in")
        )
        .join_from(postings, payments, is_payment_of(postings))
        .where(postings.c.merchant_id == merchant_id, *within(postings.c.created_at, start, end))
        .where(postings.c.movement == Movement.CAPTURE.value)
        .where(payments.c.record.contains('"owner_id":"', autoescape=True))
        .order_by(postings.c.position)
    )


def batched_payouts(merchant_id: str) -> ClauseElement:
    """Oldest first."""
    query = select(payouts.c.record).order_by(payouts.c.position)
    return query.where(payouts.c.merchant_id == merchant_id, payouts.c.batch.is_not(None))
