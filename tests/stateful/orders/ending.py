"""After the payments have settled: every order must have too, and the audit must be clean."""

from functools import partial
from unittest.mock import patch

from sqlalchemy import select

from payonce.audit.run import audit_database
from payonce.db.schema import journal
from payonce.kernel.journal import entries_in
from payonce_model.core.calls import ChargeSeen
from payonce_spec import provider
from payonce_spec.invariants import broken_by
from payonce_spec.invariants.repayments import Settled
from payonce_spec.invariants.system import Audited
from tests.stateful.payments.ending import end_run, let_time_pass


def close_shop(shop):
    inspector = shop.witness
    end_run(shop)
    # A debit that is with the bank cannot be canceled, so its order waits for the bank's answer.
    for charge in shop.network.objects(ChargeSeen, "pending"):
        shop.network.change(
            charge, provider.conclude_charge, provider.Verdict.APPROVE, shop.network.traits
        )
    for order in shop.shelves.all("order"):
        if order.case_id:
            shop.begin("A", f"/orders/{order.id}/retry-refund")
            shop.open_all()
    let_time_pass(shop)
    for order in shop.shelves.all("order"):
        inspector.check(_settled(shop, order))
    inspector.check(Audited(_findings(shop)))
    inspector.raise_failure()
    for row in shop.run(shop.database.query(select(journal))):
        if record := shop.shelves.records.get(row["subject_id"]):
            for entry in entries_in(row):
                inspector.count("edge", (record.noun, entry.from_state, entry.to_state))


def _settled(shop, order):
    listed = [shop.network.books_of(each) for each in shop.witness.payments_of(order)]
    captured = sum(charge.amount_captured or 0 for books in listed for charge in books.charges)
    # A refund that bounced was given back, and is now the payment's debt.
    given_back = sum(
        part.amount
        for books in listed
        for part in (*books.refunds, *books.disputes)
        if part.status in ("succeeded", "returned", "lost")
    )
    return Settled(shop.witness.subjects_of(order)[0], captured, given_back)


def _findings(shop):
    found = []
    counting = partial(broken_by, premises_met=shop.witness.premises)
    with patch("payonce.kernel.audit.broken_by", counting):
        shop.run(audit_database(shop.database, None, shop.loop.now(), lambda _, f: found.append(f)))
    return tuple(found)
