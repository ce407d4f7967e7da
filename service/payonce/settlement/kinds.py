"""This feature's records, as the kernel needs to know them."""

from payonce.db import schema
from payonce.kernel.kinds import Feature, Kind
from payonce.kernel.stores import RecordStore, TableReader, reading
from payonce.settlement.fees import ChargeFeesStore
from payonce.settlement.payout_queries import columns_of, payout_view
from payonce.settlement.posting import UNPOSTED_LINES
from payonce_model.payments.records import Payment
from payonce_model.settlement import fees
from payonce_model.settlement.payouts import MatchedPayout, Payout, UnpostedLine

SETTLEMENT = Feature(
    kinds=[Kind(Payout, payout_view)],
    stores={
        fees.ChargeFees: ChargeFeesStore(),
        UnpostedLine: UNPOSTED_LINES,
        Payout: RecordStore(
            schema.payouts,
            reading(Payout),
            columns_of,
            ("state", "batch", "bank_text", "bank_entry_id"),
        ),
        MatchedPayout: TableReader(
            schema.payouts, lambda row: MatchedPayout(row["id"]), "bank_entry_id"
        ),
    },
    followers=[(Payment, fees.follow_payment)],
)
