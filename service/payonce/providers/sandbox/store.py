"""The sandbox's books: tables of its own, written in its own commits.

A worker claims a charge's due timers by moving its `due_at` forward. Nearly every save sets a
webhook's timer, so the save claims that one too, and the worker keeps the charge in memory until it
is due. That spares a write for each payment.
"""

import secrets
from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple, Self

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    MetaData,
    Table,
    bindparam,
    func,
    select,
    text,
    tuple_,
    update,
)

from payonce.clock import Clock
from payonce.codec import decode, to_text
from payonce.db.port import TEXT, Database, Statement, inserting
from payonce.providers.sandbox.balance import JournalEntry
from payonce.providers.sandbox.charges import WEBHOOK_DELAY, SandboxCharge
from payonce.providers.sandbox.holders import id_label
from payonce_model.core.time import SECOND, Duration, Instant
from payonce_spec.provider import Books

SCAN_ROWS = 500
# After this, another worker may claim the timers, in case the first has died.
CLAIM_DURATION = 10 * SECOND
MAX_PRECLAIMED = 1024
# A worker claims timers as it saves only if it has polled for timers this recently.
RECENT_POLL = SECOND

metadata = MetaData()
_HAS_TIMER = text("due_at IS NOT NULL")
_IS_REVISED = text("revised_at IS NOT NULL")
charges = Table(
    "sandbox_dossiers",
    metadata,
    Column("merchant_id", TEXT, primary_key=True),
    Column("payment_id", TEXT, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("due_at", BigInteger),
    Column("record", TEXT, nullable=False),
    Column("created_at", BigInteger, nullable=False, server_default="0"),
    Column("revised_at", BigInteger),
    Index("sandbox_due", "due_at", sqlite_where=_HAS_TIMER, postgresql_where=_HAS_TIMER),
    Index("sandbox_by_time", "merchant_id", "created_at", "payment_id"),
    Index(
        "sandbox_by_revision",
        *("merchant_id", "revised_at", "payment_id"),
        sqlite_where=_IS_REVISED,
        postgresql_where=_IS_REVISED,
    ),
)
webhook_secrets = Table(
    "sandbox_secrets",
    metadata,
    Column("merchant_id", TEXT, primary_key=True),
    Column("secret", TEXT, nullable=False),
)
journal_entries = Table(
    "sandbox_journal",
    metadata,
    Column("merchant_id", TEXT, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("record", TEXT, nullable=False),
)
clocks = Table(
    "sandbox_clock",
    metadata,
    Column("slot", BigInteger, primary_key=True, autoincrement=False),
    Column("ahead", BigInteger, nullable=False),
)

_THIS_ONE = (
    charges.c.merchant_id == bindparam("merchant"),
    charges.c.payment_id == bindparam("payment"),
)
_LOAD = Statement(select(charges.c.revision, charges.c.record).where(*_THIS_ONE))
_INSERT = Statement(inserting(charges))
_UPDATE = Statement(
    update(charges)
    .where(*_THIS_ONE, charges.c.revision == bindparam("loaded"))
    .values({name: bindparam(name) for name in ("revision", "due_at", "record", "revised_at")}),
    must_change_row=True,
)
_KEY = (charges.c.merchant_id, charges.c.payment_id)
_DUE = select(*_KEY).where(charges.c.due_at <= bindparam("now")).order_by(charges.c.due_at)
_ANY_DUE = Statement(_DUE.limit(1))
_CLAIM = Statement(
    update(charges)
    .where(tuple_(*_KEY).in_(_DUE.limit(bindparam("limit")).with_for_update(skip_locked=True)))
    .values(due_at=bindparam("until"))
    .returning(charges.c.merchant_id, charges.c.revision, charges.c.record)
)
_LOAD_SECRET = Statement(
    select(webhook_secrets.c.secret).where(webhook_secrets.c.merchant_id == bindparam("merchant"))
)
_INSERT_SECRET = Statement(inserting(webhook_secrets).on_conflict_do_nothing())
_INSERT_ENTRY = Statement(inserting(journal_entries))
_FIRST_DUE_AT = Statement(select(func.min(charges.c.due_at)).where(_HAS_TIMER))
_LOAD_OFFSET = Statement(select(clocks.c.ahead))
_NEW_OFFSET = inserting(clocks)
_RAISE_OFFSET = Statement(
    _NEW_OFFSET.on_conflict_do_update(
        index_elements=clocks.primary_key,
        set_={"ahead": _NEW_OFFSET.excluded.ahead},
        where=clocks.c.ahead < _NEW_OFFSET.excluded.ahead,
    )
)


class StoredCharge(NamedTuple):
    merchant_id: str
    revision: int  # 0 if it has never been saved
    charge: SandboxCharge

    @classmethod
    def new(cls, merchant_id: str, payment_id: str) -> Self:
        return cls(merchant_id, 0, SandboxCharge(Books(payment_id, label=id_label(merchant_id))))


class SandboxStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        # By merchant and payment: the charges that `save` claimed, each with the time it is due.
        self._preclaimed: dict[tuple[str, str], tuple[Instant, StoredCharge]] = {}
        self._polling_until: Instant = 0
        self._secrets: dict[str, str] = {}  # cached, since a secret never changes

    async def load(self, merchant_id: str, payment_id: str) -> StoredCharge:
        row = await self._database.get(_LOAD, {"merchant": merchant_id, "payment": payment_id})
        if row is None:
            return StoredCharge.new(merchant_id, payment_id)
        return StoredCharge(merchant_id, row["revision"], decode(row["record"], SandboxCharge))

    async def save(self, stored: StoredCharge) -> None:
        """Raises Conflict if it has been saved since it was loaded."""
        merchant_id, loaded, charge = stored
        payment_id, due_at, now = charge.books.payment_id, charge.due_at, self._clock()
        may_claim = now < self._polling_until and len(self._preclaimed) < MAX_PRECLAIMED
        claimed_for = due_at if may_claim and due_at and due_at <= now + WEBHOOK_DELAY else None
        values = {
            "merchant_id": merchant_id,
            "payment_id": payment_id,
            "revision": loaded + 1,
            "due_at": claimed_for + CLAIM_DURATION if claimed_for else due_at,
            "record": to_text(charge),
            "created_at": now,
            "revised_at": charge.revised_at,
        }
        if loaded:
            values |= {"merchant": merchant_id, "payment": payment_id, "loaded": loaded}
        await self._database.write([(_UPDATE if loaded else _INSERT, values)])
        self._preclaimed.pop((merchant_id, payment_id), None)
        if claimed_for:
            saved = stored._replace(revision=loaded + 1)
            self._preclaimed[merchant_id, payment_id] = claimed_for, saved

    async def find_all(self, merchant_id: str, payment_ids: Sequence[str]) -> list[StoredCharge]:
        theirs = charges.c.merchant_id == merchant_id, charges.c.payment_id.in_(payment_ids)
        rows = await self._database.query(
            select(charges.c.revision, charges.c.record).where(*theirs)
        )
        return [StoredCharge(merchant_id, row[0], decode(row[1], SandboxCharge)) for row in rows]

    async def empty_log(self) -> bool:
        return await self._database.empty_log()

    async def scan(
        self, merchant_id: str, start: str | None = None, *, only: bool = False
    ) -> AsyncGenerator[SandboxCharge, None]:
        """Newest first, from the payment `start`."""
        ours = select(charges).where(charges.c.merchant_id == merchant_id)
        place = None
        if start:
            rows = await self._database.query(ours.where(charges.c.payment_id == start))
            if not rows:
                return
            yield decode(rows[0]["record"], SandboxCharge)
            place = rows[0]["created_at"], start
        while not only and (page := await self.page(merchant_id, "created_at", place, SCAN_ROWS)):
            for _, charge in page:
                yield charge
            place = page[-1][0], page[-1][1].books.payment_id

    async def page(
        self,
        merchant_id: str,
        time: str,
        before: tuple[Instant, str] | None,
        limit: int,
        since: Instant = 0,
    ) -> list[tuple[Instant, SandboxCharge]]:
        """Newest first by the column `time`, and then by payment id. Each comes with that time."""
        key = charges.c[time], charges.c.payment_id
        query = select(key[0], charges.c.record).where(
            charges.c.merchant_id == merchant_id, key[0].is_not(None), key[0] >= since
        )
        if before:
            query = query.where(tuple_(*key) < before)
        rows = await self._database.query(query.order_by(*(c.desc() for c in key)).limit(limit))
        return [(row[0], decode(row[1], SandboxCharge)) for row in rows]

    async def claim_due(self, limit: int) -> list[StoredCharge]:
        now, claimed = self._clock(), []
        self._polling_until = now + RECENT_POLL
        if await self._database.get(_ANY_DUE, {"now": now}):
            values = {"now": now, "until": now + CLAIM_DURATION, "limit": limit}
            rows = await self._database.change(_CLAIM, values)
            claimed = [StoredCharge(row[0], row[1], decode(row[2], SandboxCharge)) for row in rows]
        due = [key for key, (due_at, _) in self._preclaimed.items() if due_at <= now]
        return claimed + [self._preclaimed.pop(key)[1] for key in due[: limit - len(claimed)]]

    async def first_due_at(self) -> Instant | None:
        row = await self._database.get(_FIRST_DUE_AT, {})
        times = [row[0] if row else None, *(due_at for due_at, _ in self._preclaimed.values())]
        return min(filter(None, times), default=None)

    async def raise_clock_offset(self, offset: Duration) -> Duration:
        """Returns the offset, which may have been higher already."""
        row = await self._database.get(_LOAD_OFFSET, {})
        if offset > (stored := row[0] if row else 0):
            await self._database.write([(_RAISE_OFFSET, {"slot": 1, "ahead": offset})])
        return max(offset, stored)

    async def journal(self, merchant_id: str) -> list[JournalEntry]:
        entry = journal_entries.c
        query = select(entry.record).where(entry.merchant_id == merchant_id).order_by(entry.number)
        return [decode(row[0], JournalEntry) for row in await self._database.query(query)]

    async def append(self, merchant_id: str, number: int, entry: JournalEntry) -> None:
        """Raises Conflict if the number is taken, so no entry is made from an outdated journal."""
        values = {"merchant_id": merchant_id, "number": number, "record": to_text(entry)}
        await self._database.write([(_INSERT_ENTRY, values)])

    async def secret(self, merchant_id: str) -> str:
        while merchant_id not in self._secrets:
            if row := await self._database.get(_LOAD_SECRET, {"merchant": merchant_id}):
                self._secrets[merchant_id] = row[0]
                continue
            values = {"merchant_id": merchant_id, "secret": f"whsec_{secrets.token_hex(24)}"}
            await self._database.write([(_INSERT_SECRET, values)])
        return self._secrets[merchant_id]
