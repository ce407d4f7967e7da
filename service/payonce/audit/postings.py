"""Every amount on a payment, its refunds and its disputes, derived again from the postings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from payonce.audit.findings import Finding
from payonce.database.port import Row
from payonce.store.ledger import Totals
from payonce_model.ledger import ROUTES, Account, Movement
from payonce_model.lifecycles.dispute import LOST, OPEN
from payonce_model.lifecycles.refund import RETURNED, SUCCEEDED
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_ledger
from payonce_spec.invariants import broken_by
from payonce_spec.invariants.books import Posting, balances_implied, balances_posted


def posting_id(row: Row) -> str:
    return f"pst_{row['position']}"


def described(rows: Iterable[Row]) -> tuple[Posting, ...]:
    return tuple(Posting(r["source"], r["destination"], r["amount"], r["currency"]) for r in rows)


def implied_by(payment: Payment) -> Totals:
    balances = balances_implied(describe_ledger(payment, ()))
    return Counter({(code, account): amount for (account, code), amount in balances.items()})


def compare(payment: Payment, rows: Sequence[Row]) -> Iterator[Finding]:
    yield from _routes(rows)
    yield from _accounts(payment, rows)
    yield from _causes(payment, rows)


def _routes(rows: Sequence[Row]) -> Iterator[Finding]:
    for row in rows:
        route, expected = (row["source"], row["destination"]), ROUTES.get(row["movement"])
        if route != expected:
            about, right = f"route of {row['movement']}", expected and ">".join(expected)
            yield Finding("posting_is_sound", posting_id(row), about, ">".join(route), right)
        if row["amount"] <= 0:
            yield Finding("posting_is_sound", posting_id(row), "amount", row["amount"], "above 0")


def _accounts(payment: Payment, rows: Sequence[Row]) -> Iterator[Finding]:
    ledger = describe_ledger(payment, described(rows))
    for invariant in broken_by(ledger):
        implied, posted = balances_implied(ledger), balances_posted(ledger)
        accounts = sorted({account for account, _ in implied.items() ^ posted.items()})
        for account in accounts:
            figures = implied.get(account, 0), posted.get(account, 0)
            yield Finding(invariant.name, payment.id, " in ".join(account), *figures)
        if not accounts:
            yield Finding(invariant.name, payment.id, "invariant", "broken", invariant.statement)


def _causes(payment: Payment, rows: Sequence[Row]) -> Iterator[Finding]:
    """The payment's totals can be right while a posting names the wrong refund or dispute."""
    moved: Counter[tuple[str, str]] = Counter()
    held: Counter[tuple[str, str]] = Counter()
    for row in rows:
        moved[row["cause_id"], row["movement"]] += row["amount"]
        held[row["cause_id"], row["source"]] -= row["amount"]
        held[row["cause_id"], row["destination"]] += row["amount"]
    figures = [(payment.id, "captured", payment.amount_captured, -held[payment.id, Account.SALES])]
    for refund in payment.refunds:
        paid_out = moved[refund.id, Movement.REFUND] + moved[refund.id, Movement.REFUND_REPAID]
        came_back = moved[refund.id, Movement.REFUND_RETURNED]
        was_paid = refund.state in (SUCCEEDED, RETURNED)
        figures += [
            (refund.id, "paid out", refund.amount if was_paid else 0, paid_out),
            (refund.id, "came back", refund.amount if refund.state is RETURNED else 0, came_back),
        ]
    for dispute in payment.disputes:
        for state, account in ((OPEN, Account.DISPUTED), (LOST, Account.CHARGEBACKS)):
            amount = dispute.amount if dispute.state is state else 0
            figures.append((dispute.id, account, amount, held[dispute.id, account]))
    for object_id, about, stored, posted in figures:
        if stored != posted:
            yield Finding("postings_name_their_cause", object_id, about, stored, posted)
