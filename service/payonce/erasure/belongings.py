"""Finding all that is a customer's."""

from collections.abc import Iterator, Sequence

from sqlalchemy import null, select

from payonce.db.port import Database
from payonce.db.schema import payments, records
from payonce_model.erasure.decide import Belonging
from payonce_model.erasure.records import Erasure
from payonce_model.orders.records import Approval, Fulfilment, Order
from payonce_model.orders.wallets import Wallet, WalletEntry
from payonce_model.payments.records import Payment

# Small enough that payments, which share the event loop and the writer, hardly notice.
BATCH = 200


async def belongings_of(
    database: Database, merchant_id: str, customer_ids: Sequence[str], tombstone: str | None = None
) -> list[Belonging]:
    """Oldest first, but that an order's approvals follow it directly.

    Fulfilments and wallet entries name no customer. They are found by their parents, which may
    have the `tombstone` by now.
    """
    ours, paid = records.c.merchant_id == merchant_id, payments.c
    columns = records.c["id", "position", "kind", "parent_id"]
    parents = select(records.c.id).where(
        ours,
        records.c.customer_id.in_([*customer_ids, *filter(None, [tombstone])]),
        records.c.kind.in_([Order.noun, Wallet.noun]),
    )
    queries = (
        select(paid.id, paid.position, null().label("kind"), null().label("parent_id")).where(
            paid.merchant_id == merchant_id, paid.customer_id.in_(customer_ids)
        ),
        select(*columns).where(ours, records.c.customer_id.in_(customer_ids)),
        select(*columns).where(ours, records.c.parent_id.in_(parents.correlate(None))),
    )
    of_payments, named, children = [await database.query(query) for query in queries]
    rows = [
        *of_payments,
        *(row for row in named if row["kind"] != Erasure.noun),
        *(row for row in children if row["kind"] in (Fulfilment.noun, WalletEntry.noun)),
    ]
    places = {row["id"]: row["position"] for row in rows}
    for row in rows:
        if row["kind"] == Approval.noun:
            places[row["id"]] = places.get(row["parent_id"], row["position"])
    found = (Belonging(row["kind"] or Payment.noun, row["id"], row["position"]) for row in rows)
    return sorted(found, key=lambda each: (places[each.id], each.position))


def in_batches(belongings: Sequence[Belonging]) -> Iterator[list[Belonging]]:
    """An order shares a commit with its approvals, so that an audit never finds them at odds."""
    batch: list[Belonging] = []
    for each in belongings:
        if len(batch) >= BATCH and each.noun != Approval.noun:
            yield batch
            batch = []
        batch.append(each)
    if batch:
        yield batch
