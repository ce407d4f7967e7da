"""This feature's records, as the kernel needs to know them."""

from payonce.db import schema
from payonce.kernel.kinds import Feature, Kind
from payonce.kernel.stores import RecordStore, TableReader, reading
from payonce.settlement.layouts import layout_view
from payonce.settlement.line_stores import (
    BookedStore,
    EntryStore,
    LineStore,
    OwnerStore,
    ProviderObjectStore,
)
from payonce.settlement.payout_queries import columns_of, payout_view
from payonce_model.payments.records import Payment
from payonce_model.settlement import accounting
from payonce_model.settlement.layouts import SavedLayout
from payonce_model.settlement.lines import StoredLine
from payonce_model.settlement.payouts import ListedEntry, MatchedPayout, Payout

SETTLEMENT = Feature(
    kinds=[Kind(Payout, payout_view), Kind(SavedLayout, layout_view)],
    stores={
        accounting.ProviderObject: ProviderObjectStore(),
        StoredLine: LineStore(),
        accounting.Owner: OwnerStore(),
        accounting.Booked: BookedStore(),
        Payout: RecordStore(
            schema.payouts,
            reading(Payout),
            columns_of,
            ("state", "batch", "bank_text", "bank_entry_id"),
        ),
        ListedEntry: EntryStore(),
        MatchedPayout: TableReader(
            schema.payouts, lambda row: MatchedPayout(row["id"]), "bank_entry_id"
        ),
    },
    followers=[(Payment, accounting.follow_payment)],
)
