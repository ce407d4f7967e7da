"""This feature's record, as the kernel needs to know it, and as merchants see it."""

from datetime import datetime

from payonce.kernel.kinds import Feature, Kind, RecordView, shaped
from payonce_model.core.pools import Balance
from payonce_model.erasure.records import Erasure


class ErasureView(RecordView):
    # The tombstone, which the customer's records have in place of their id.
    customer_id: str
    waiting_for: tuple[str, ...]
    completed_at: datetime | None


def erasure_view(erasure: Erasure, balance: Balance | None = None) -> ErasureView:
    return shaped(ErasureView, erasure, customer_id=erasure.tombstone)


ERASURE = Feature(kinds=[Kind(Erasure, erasure_view, events=("completed", "updated"))])
