"""Where the sandbox keeps its dossiers: its own tables, written in its own commits."""

import secrets
from collections.abc import AsyncGenerator, Callable
from typing import NamedTuple, TypeVar

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    MetaData,
    Table,
    bindparam,
    select,
    text,
    tuple_,
    update,
)

from payonce.clock import Clock
from payonce.codec import decode, to_text
from payonce.db.names import refuse_lookalikes
from payonce.db.port import TEXT, Conflict, Database, Statement, inserting
from payonce.providers.sandbox.charges import WEBHOOK_DELAY, SandboxCharge
from payonce.providers.sandbox.treasury import Entry
from payonce_model.core.time import SECOND, Instant
from payonce_spec.provider import Books

T = TypeVar("T")

SCAN_ROWS = 500
# After this, the timers of a worker that has died are anybody's.
CLAIM_SPAN = 10 * SECOND
MAX_IN_HAND = 1024
# A worker that has not asked for timers for this long is given none to keep.
ATTENTION_SPAN = SECOND

metadata = MetaData()
_HAS_TIMER = text("due_at IS NOT NULL")
dossiers = Table(
    "sandbox_dossiers",
    metadata,
    Column("merchant_id", TEXT, primary_key=True),
    Column("payment_id", TEXT, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("due_at", BigInteger),
    Column("record", TEXT, nullable=False),
    Index("sandbox_due", "due_at", sqlite_where=_HAS_TIMER, postgresql_where=_HAS_TIMER),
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

_THIS_ONE = (
    dossiers.c.merchant_id == bindparam("merchant"),
    dossiers.c.payment_id == bindparam("payment"),
)
_LOAD = Statement(select(dossiers.c.revision, dossiers.c.record).where(*_THIS_ONE))
_INSERT = Statement(inserting(dossiers))
_UPDATE = Statement(
    update(dossiers)
    .where(*_THIS_ONE, dossiers.c.revision == bindparam("loaded"))
    .values({name: bindparam(name) for name in ("revision", "due_at", "record")}),
    must_change_row=True,
)
_KEY = (dossiers.c.merchant_id, dossiers.c.payment_id)
_DUE = select(*_KEY).where(dossiers.c.due_at <= bindparam("now")).order_by(dossiers.c.due_at)
_ANY_DUE = Statement(_DUE.limit(1))
_CLAIM = Statement(
    update(dossiers)
    .where(tuple_(*_KEY).in_(_DUE.limit(bindparam("limit")).with_for_update(skip_locked=True)))
    .values(due_at=bindparam("until"))
    .returning(dossiers.c.merchant_id, dossiers.c.revision, dossiers.c.record)
)
_LOAD_SECRET = Statement(
    select(webhook_secrets.c.secret).where(webhook_secrets.c.merchant_id == bindparam("merchant"))
)
_INSERT_SECRET = Statement(inserting(webhook_secrets).on_conflict_do_nothing())
_INSERT_ENTRY = Statement(inserting(journal_entries))


class Filed(NamedTuple):
    merchant_id: str
    revision: int
    dossier: SandboxCharge


def create_tables(connection: Connection) -> None:
    refuse_lookalikes(connection, metadata)
    metadata.create_all(connection)


class SandboxStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        # Dossiers with a webhook about to be due, claimed by the very write that set its timer.
        self._in_hand: dict[tuple[str, str], tuple[Instant, Filed]] = {}
        self._attentive_until: Instant = 0
        self._secrets: dict[str, str] = {}  # one never changes

    async def read(self, merchant_id: str, payment_id: str) -> SandboxCharge:
        return (await self._load(merchant_id, payment_id))[1]

    async def edit(
        self,
        merchant_id: str,
        payment_id: str,
        work: Callable[[SandboxCharge], T],
        known: Filed | None = None,
    ) -> T:
        """`work` changes the dossier in place, and is run again if another worker got in first."""
        while True:
            revision, dossier = known[1:] if known else await self._load(merchant_id, payment_id)
            known = None
            result = work(dossier)
            try:
                await self._save(Filed(merchant_id, revision + 1, dossier))
            except Conflict:
                continue
            return result

    async def _save(self, filed: Filed) -> None:
        merchant_id, revision, dossier = filed
        payment_id, due_at, now = dossier.books.payment_id, dossier.due_at, self._clock()
        may_keep = now < self._attentive_until and len(self._in_hand) < MAX_IN_HAND
        kept_until = due_at if may_keep and due_at and due_at <= now + WEBHOOK_DELAY else None
        values = {
            "merchant_id": merchant_id,
            "payment_id": payment_id,
            "revision": revision,
            "due_at": kept_until + CLAIM_SPAN if kept_until else due_at,
            "record": to_text(dossier),
        }
        if revision > 1:
            values |= {"merchant": merchant_id, "payment": payment_id, "loaded": revision - 1}
        await self._database.write([(_UPDATE if revision > 1 else _INSERT, values)])
        self._in_hand.pop((merchant_id, payment_id), None)
        if kept_until:
            self._in_hand[merchant_id, payment_id] = kept_until, filed

    async def scan(
        self, merchant_id: str, start: str | None = None, *, only: bool = False
    ) -> AsyncGenerator[SandboxCharge, None]:
        """By falling id, from `start` on. That is newest first, except for renewals' payments."""
        payment_id = dossiers.c.payment_id
        query = select(payment_id, dossiers.c.record).where(dossiers.c.merchant_id == merchant_id)
        query = query.order_by(payment_id.desc()).limit(SCAN_ROWS)
        if only:
            query = query.where(payment_id == start)
        page = query if start is None else query.where(payment_id <= start)
        while rows := await self._database.query(page):
            for row in rows:
                yield decode(row["record"], SandboxCharge)
            page = query.where(payment_id < rows[-1]["payment_id"])

    async def claim_due(self, limit: int) -> list[Filed]:
        now, claimed = self._clock(), []
        self._attentive_until = now + ATTENTION_SPAN
        if await self._database.get(_ANY_DUE, {"now": now}):
            values = {"now": now, "until": now + CLAIM_SPAN, "limit": limit}
            rows = await self._database.change(_CLAIM, values)
            claimed = [Filed(row[0], row[1], decode(row[2], SandboxCharge)) for row in rows]
        due = [key for key, (due_at, _) in self._in_hand.items() if due_at <= now]
        return claimed + [self._in_hand.pop(key)[1] for key in due[: limit - len(claimed)]]

    async def journal(self, merchant_id: str) -> list[Entry]:
        entry = journal_entries.c
        query = select(entry.record).where(entry.merchant_id == merchant_id).order_by(entry.number)
        return [decode(row[0], Entry) for row in await self._database.query(query)]

    async def append(self, merchant_id: str, number: int, entry: Entry) -> None:
        """A Conflict unless it is the first with that number, so each follows all before it."""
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

    async def _load(self, merchant_id: str, payment_id: str) -> tuple[int, SandboxCharge]:
        row = await self._database.get(_LOAD, {"merchant": merchant_id, "payment": payment_id})
        if row is None:
            return 0, SandboxCharge(Books(payment_id))
        return row["revision"], decode(row["record"], SandboxCharge)
