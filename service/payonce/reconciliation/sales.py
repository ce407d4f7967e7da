"""Each sale, tied to the payment that paid for it and to the payout that brought the money.

A sale is whatever owns a payment, such as an order. Only its id is known here.
"""

from collections.abc import AsyncIterator

from msgspec import Struct

from payonce.codec import decode
from payonce.database.port import Snapshot
from payonce.store import sales
from payonce.store.closing import Bound
from payonce_model.payouts import Payout


class Sale(Struct):
    owner_id: str
    payment_id: str
    captured: int
    # None until a matched line has put the capture in a payout that is on record.
    payout_id: str | None
    provider_payout_id: str | None


class _Terms(Struct):
    owner_id: str | None = None


class _Owned(Struct):
    terms: _Terms


async def sales_in(
    snapshot: Snapshot, merchant_id: str, start: Bound, end: Bound
) -> AsyncIterator[tuple[str, Sale]]:
    """Those captured in the period, each with its currency. Its payout may be of any time."""
    stream = snapshot.stream(sales.batched_payouts(merchant_id))
    payouts = [decode(row[0], Payout) async for row in stream]
    by_batch = {(payout.batch, payout.money.currency): payout for payout in payouts}
    async for row in snapshot.stream(sales.owned_captures(merchant_id, start, end)):
        if owner_id := decode(row["record"], _Owned).terms.owner_id:
            payout = by_batch.get((row["batch"], row["settled_in"]))
            ids = (payout.id, payout.provider_payout_id) if payout else (None, None)
            yield row["currency"], Sale(owner_id, row["id"], row["amount"], *ids)
