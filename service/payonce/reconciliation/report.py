"""What a run found."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct, field

# A wrong file makes an exception of every row; the summary still counts them all.
MAX_LISTED = 100_000


class Kind(StrEnum):
    MATCHED = "matched"
    AMOUNT_MISMATCH = "amount_mismatch"
    STATUS_MISMATCH = "status_mismatch"
    MISSING_AT_PROVIDER = "missing_at_provider"
    UNKNOWN_TO_US = "unknown_to_us"
    CURRENCY_MISMATCH = "currency_mismatch"
    DUPLICATE = "duplicate"
    ID_MISMATCH = "id_mismatch"


class Side(Struct):
    """One party's account of a charge."""

    payment_id: str | None
    charge_id: str | None
    amount: int
    currency: str
    status: str


class Discrepancy(Struct):
    kind: Kind
    payment_id: str | None
    charge_id: str | None
    ours: Side | None
    theirs: Side | None
    file: str | None
    line: int | None


class Run(Struct):
    start: datetime | None = field(name="from")
    end: datetime | None = field(name="to")
    summary: dict[Kind, int] = field(default_factory=lambda: dict.fromkeys(Kind, 0))
    exceptions: list[Discrepancy] = field(default_factory=list)
    exceptions_omitted: int = 0

    def add(self, discrepancy: Discrepancy) -> None:
        self.summary[discrepancy.kind] += 1
        if len(self.exceptions) < MAX_LISTED:
            self.exceptions.append(discrepancy)
        else:
            self.exceptions_omitted += 1
