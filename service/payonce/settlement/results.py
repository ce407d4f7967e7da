"""A reconciliation run and what it found, as the API gives it and the database stores it."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from payonce.clock import to_instant
from payonce.codec import encode
from payonce.settlement.inspection import OpenBatch
from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.readers.files import STATEMENTS, WITHOUT_PAYMENTS
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.time import Instant
from payonce_model.lifecycles.reconciliation_run import RUN, RUNNING, RunState
from payonce_model.settlement.matching import Verdict

# A wrong file makes an exception of every row; the summary still counts them all.
MAX_LISTED = 100_000
# Fewer are listed of those whose ids are unusually long, since the list is held in memory.
LONG_BYTES, MAX_LONG_LISTED = 1000, 10_000
# Their cases are written on the event loop, which payments share.
EXCEPTIONS_AT_ONCE = 500
COUNTED = [each for each in Verdict if each not in (Verdict.EXTERNAL, Verdict.PENDING)]


class MovementView(Struct):
    """One party's account of a movement."""

    payment_id: str | None
    charge_id: str | None
    amount: int
    currency: str
    status: str

    def __str__(self) -> str:
        money = Money(self.amount, self.currency)
        return f"{self.payment_id or '-'}  {self.charge_id or '-'}  {money}  {self.status}"


class Discrepancy(Struct):
    kind: Verdict
    payment_id: str | None
    charge_id: str | None
    ours: MovementView | None
    theirs: MovementView | None
    file: str | None
    line: int | None
    # What its case is about: a line, a payment, a refund, a dispute or a payout.
    subject: str
    case_id: str | None = None
    # Of a provider's line: its kind, and the provider's id for the refund or dispute.
    line_kind: str | None = None
    source_id: str | None = None


class FileRead(Struct):
    name: str | None
    format: str
    rows: int
    # Whether the source vouches that it left nothing out. A file cannot.
    is_complete: bool
    # The provider's names for the accounts that its lines are of, where it gives them.
    accounts: tuple[str, ...] = ()
    # How many of its rows were compared with anything. A statement's are with payouts.
    compared: int | None = None
    # What it cannot prove, and whatever else a person should know of it.
    advice: tuple[str, ...] = ()
    # Whether it is from a provider at which the merchant has no account.
    is_of_other_provider: bool = False
    # The provider's lines that may be of the run's period. One that two files share counts in one.
    lines_in_period: int | None = None

    def set_apart(self) -> None:
        """The lines of another provider are no part of the merchant's balance."""
        self.is_of_other_provider, self.accounts = True, ()
        self.advice += (
            "payonce has no account of yours at this provider, so the file is compared and posts "
            "nothing. To check it against your own list of payments, use "
            "`payonce reconcile --books`.",
        )

    @property
    def is_statement(self) -> bool:
        return self.format in STATEMENTS

    @property
    def lists_payments(self) -> bool:
        return self.format not in WITHOUT_PAYMENTS and not self.is_of_other_provider

    @property
    def covers_period(self) -> bool:
        """Only the provider's API can show that nothing happened. A file may be the wrong one."""
        has_lines = self.rows > 0 and self.lines_in_period != 0
        return self.lists_payments and (self.is_complete or has_lines)

    @property
    def title(self) -> str:
        return self.name or "the upload"


class Signature(Struct):
    """Who did something to a run, and why."""

    name: str
    note: str | None
    at: datetime


class Count(Struct):
    count: int = 0
    amount: int = 0

    def add(self, amount: int) -> None:
        self.count += 1
        self.amount += amount


class Progress(Struct):
    stage: Literal["reading", "matching", "storing", "closing", "withdrawing"]
    rows_done: int
    rows_total: int | None


OnProgress = Callable[[Progress | None], Awaitable[None]]


class Run(Struct):
    id: str | None  # a run against the merchant's own books is not stored
    start: datetime | None = field(name="from")
    end: datetime | None = field(name="to")
    lag_hours: int
    created_at: datetime
    updated_at: datetime
    state: RunState = RUNNING
    progress: Progress | None = None
    error: str | None = None
    files: list[FileRead] = field(default_factory=list)
    summary: dict[Verdict, int] = field(default_factory=lambda: dict.fromkeys(COUNTED, 0))
    # Lines that match no payment and are no exception: by kind, such as fees and payouts, or as
    # `external`, `pending` or `outdated`.
    other_lines: dict[str, int] = field(default_factory=dict)
    not_yet_due: int = 0
    # By currency: matched lines whose fee is not the one booked, and how much more they cost.
    fee_differences: dict[str, Count] = field(default_factory=dict)
    batches_not_closing: list[OpenBatch] = field(default_factory=list)
    payouts: list[PayoutDetail] = field(default_factory=list)
    exceptions: list[Discrepancy] = field(default_factory=list)
    exceptions_omitted: int = 0
    # Why its files may be somebody else's.
    doubts: list[str] = field(default_factory=list)
    confirmation: Signature | None = None
    withdrawal: Signature | None = None
    # None for bank statements, which serve every account, and until the files have shown which.
    provider_account: str | None = DEFAULT_ACCOUNT

    def fire(self, trigger: str) -> None:
        self.state = RUN.fire(trigger, self.state, self)

    def add(self, discrepancy: Discrepancy) -> None:
        self.summary[discrepancy.kind] += 1
        listed = len(self.exceptions)
        if listed < MAX_LISTED and (
            listed < MAX_LONG_LISTED or len(encode(discrepancy)) <= LONG_BYTES
        ):
            self.exceptions.append(discrepancy)
        else:
            self.exceptions_omitted += 1

    @property
    def cut_at(self) -> Instant | None:
        return None if self.end is None else to_instant(self.end)

    @property
    def remarks(self) -> list[str]:
        """What a reader should know besides the exceptions."""
        remarks = [
            f"Nothing was compared: {file.title} has "
            f"{'no entry that can be a payout of yours' if file.rows else 'no rows'}."
            for file in self.files
            if file.compared == 0 and not file.is_complete
        ]
        remarks += [
            f"Lines whose fee is not the one booked: {each.count:,}. "
            f"The difference, {Money(each.amount, code)}, is posted to fees."
            for code, each in self.fee_differences.items()
        ]
        remarks += [
            f"Batch {each.id} does not close: its rows leave "
            f"{Money(each.difference, each.currency)}. If the file is a part, download the whole."
            for each in self.batches_not_closing
        ]
        if count := self.other_lines.get("outdated"):
            remarks.append(
                f"Lines that a later file has corrected: {count:,}. Its figures stand. "
                "If it was wrong, withdraw its run."
            )
        if count := self.summary.get(Verdict.CANNOT_BE_TIED):
            remarks.append(
                f"Refunds and chargebacks that cannot be tied to a payment: {count:,}. Each row "
                "has only its own id. Export the file again with the charge's id: at Stripe, the "
                "itemized balance report with payment_intent_id and charge_id."
            )
        return remarks + [f"In {file.title}: {each}" for file in self.files for each in file.advice]

    @property
    def has_compared(self) -> bool:
        return any(file.compared != 0 or file.is_complete for file in self.files)

    @property
    def exception_count(self) -> int:
        return sum(self.summary.values()) - self.summary[Verdict.MATCHED]


Watcher = Callable[[Run], None]


class RunFiles(Struct):
    """The little that is needed of a stored run, which can be large."""

    lag_hours: int
    files: list[FileRead]
