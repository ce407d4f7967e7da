"""How the kernel loads and writes what the model decides on, for lines and bank entries."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    Table,
    Text,
    bindparam,
    delete,
    func,
    literal,
    null,
    select,
    text,
    union_all,
    update,
)

from payonce.codec import decode, to_text
from payonce.db.bulk import Given
from payonce.db.port import Database, Row, Statement, Write, inserting
from payonce.db.schema import (
    IS_OPEN_ABOUT_A_LINE,
    bank_entries,
    cases,
    disputes,
    fee_differences,
    fee_turns,
    payments,
    postings,
    refunds,
)
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.stores import TableReader, Versioned, naming
from payonce.settlement.queries import (
    ASKED,
    DONE,
    DUE,
    UNEXPLAINED,
    is_payment_of,
    of_payment,
    runs_from,
    runs_to_text,
    taking_turn,
)
from payonce_model.core.draft import Change
from payonce_model.core.ledger import Account, Posting
from payonce_model.settlement.accounting import Booked, Owner, ProviderObject
from payonce_model.settlement.lines import Share, StoredLine, Version
from payonce_model.settlement.matching import (
    CHARGEBACKS,
    OurRecord,
    Verdict,
    at_account,
    provider_ids,
)
from payonce_model.settlement.payouts import ListedEntry

_MERCHANT = bindparam("merchant_id", type_=Text)
_GIVEN = select(Given().text(0))


def _among(column: Any) -> ColumnElement[bool]:
    return (column.table.c.merchant_id == _MERCHANT) & column.in_(_GIVEN)  # type: ignore[no-any-return]


async def _ask(
    database: Database, query: Statement, merchant_id: str, ids: Sequence[str]
) -> Sequence[Row]:
    if not ids:
        return ()
    return await database.query(query, Given.values([ids]) | {"merchant_id": merchant_id})


def _bare(ids: Sequence[str]) -> list[str]:
    """The provider's own ids that these, which `at_account` gave, may stand for."""
    return [*ids, *(each.partition(":")[2] for each in ids if ":" in each)]


class _ReadOnly:
    def writes(self, *_: Any) -> Iterator[Write]:
        raise TypeError("no decision writes this")

    def guards(self, *_: Any) -> Iterator[Write]:
        raise TypeError("its ProviderObject guards this")


# Lines.

_LINES = Statement(select(lines).where(_among(lines.c.id)))
_OPEN_CASES = Statement(
    select(cases.c.subject, cases.c.id).where(_among(cases.c.subject), text(IS_OPEN_ABOUT_A_LINE))
)
_FIGURES = ("kind", "type", "currency", "fee", "net", "amount", "amount_currency")
_CHANGING = (*_FIGURES, "verdict", "charge_id", "part_id")
_FIXED = ("merchant_id", "id", "provider_account", "source_id", "batch", "bank_text")
_IS_AS_LOADED = (
    lines.c.merchant_id == bindparam("merchant"),
    lines.c.id == bindparam("this_id"),
    lines.c.revision == bindparam("loaded_revision"),
)
_UPDATE = Statement(
    update(lines)
    .where(*_IS_AS_LOADED)
    .values({n: bindparam(n) for n in (*_CHANGING, "runs", "versions", "posted", "posting")})
    .values(revision=lines.c.revision + 1),
    must_change_row=True,
)
_DELETE = Statement(delete(lines).where(*_IS_AS_LOADED), must_change_row=True)
_GUARD = Statement(
    update(lines).where(*_IS_AS_LOADED).values(revision=lines.c.revision), must_change_row=True
)
_NEW_DIFFERENCE = inserting(fee_differences)
_NOTE_DIFFERENCE = Statement(
    _NEW_DIFFERENCE.on_conflict_do_update(
        index_elements=fee_differences.primary_key,
        set_={name: _NEW_DIFFERENCE.excluded[name] for name in ("currency", "amount", "line_fee")},
    )
)


def line_in(row: Row) -> StoredLine:
    return StoredLine(
        **{name: row[name] for name in (*_FIXED, *_FIGURES, "charge_id", "part_id")},
        verdict=Verdict(row["verdict"]),
        occurred_at=row["occurred_at"],
        created_at=row["created_at"],
        is_ours=bool(row["is_ours"]),
        runs=runs_from(row["runs"]),
        other_versions=decode(row["versions"], tuple[Version, ...]) if row["versions"] else (),
        posted=decode(row["posted"], tuple[Share, ...]) if row["posted"] else (),
        is_due=row["posting"] == DUE,
    )


def fee_difference(line: StoredLine) -> int:
    """What the line cost beyond the fee that its capture or dispute booked."""
    return -sum(each[2] for each in _fee_shares(line) if each[1] == line.currency)


def _fee_shares(line: StoredLine) -> list[Share]:
    is_booked = line.kind in ("capture", *CHARGEBACKS)
    return [each for each in line.posted if is_booked and each[0] == Account.FEES]


class LineStore:
    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]:
        rows = await _ask(database, _LINES, merchant_id, ids)
        open_cases = defaultdict(list)
        for line_id, case_id in await _ask(database, _OPEN_CASES, merchant_id, ids):
            open_cases[line_id].append(case_id)
        found = {}
        for row in rows:
            line = line_in(row)
            if line.id in open_cases:
                line = replace(line, open_cases=tuple(open_cases[line.id]))
            found[line.id] = Versioned(line, row["revision"])
        return found

    def writes(
        self, merchant_id: str, line: StoredLine, loaded: Versioned | None, change: Change[Any]
    ) -> Iterator[Write]:
        assert loaded, "only a run stores a new line"
        this = naming(merchant_id, loaded)
        is_final = line.verdict in (Verdict.MATCHED, Verdict.EXTERNAL)
        row = {name: getattr(line, name) for name in _CHANGING} | {
            "runs": runs_to_text(line.runs),
            "versions": to_text(line.other_versions) if line.other_versions else None,
            "posted": to_text(line.posted) if line.posted else None,
            "posting": DUE if line.is_due else DONE if is_final else UNEXPLAINED,
        }
        yield (_UPDATE, this | row) if line.runs else (_DELETE, this)
        if _fee_shares(line) or _fee_shares(loaded.value):
            about = {"merchant_id": merchant_id, "id": line.id, "currency": line.currency}
            yield _NOTE_DIFFERENCE, about | {"amount": fee_difference(line), "line_fee": line.fee}

    def guards(self, merchant_id: str, loaded: Versioned) -> Iterator[Write]:
        yield _GUARD, naming(merchant_id, loaded)


# What they are about.

_TURNS = Statement(
    select(fee_turns.c.charge_id, func.max(fee_turns.c.number))
    .where(_among(fee_turns.c.charge_id))
    .group_by(fee_turns.c.charge_id)
)
_LINES_UNDER = Statement(
    union_all(
        select(*lines.c["provider_account", "charge_id", "id", "is_itemized"]).where(
            _among(lines.c.charge_id)
        ),
        select(*lines.c["provider_account", "source_id", "id", "is_itemized"]).where(
            _among(lines.c.source_id), lines.c.charge_id.is_(None)
        ),
    )
)


class ProviderObjectStore(_ReadOnly):
    """An object's revision is its last number in `fee_turns`, to which only one writer can add."""

    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]:
        # The turns come first, so that whatever changes under later readings is a Conflict.
        turns = {row[0]: row[1] for row in await _ask(database, _TURNS, merchant_id, ids)}
        under: defaultdict[str, list[str]] = defaultdict(list)
        rows = await _ask(database, _LINES_UNDER, merchant_id, _bare(ids))
        for account, each, line_id, is_itemized in rows:
            under[at_account(account, each)] += [line_id] if is_itemized else []
        return {
            each: Versioned(ProviderObject(each, tuple(sorted(under[each]))), turns.get(each, 0))
            for each in ids
        }

    def guards(self, merchant_id: str, loaded: Versioned) -> Iterator[Write]:
        yield taking_turn(merchant_id, loaded.value.id, loaded.revision)


_IS_STILL_LISTED = Statement(
    update(bank_entries)
    .where(bank_entries.c.merchant_id == bindparam("merchant"))
    .where(bank_entries.c.id == bindparam("this_id"))
    .values(runs=bank_entries.c.runs),
    must_change_row=True,
)


class EntryStore(TableReader[ListedEntry]):
    def __init__(self) -> None:
        super().__init__(bank_entries, lambda row: ListedEntry(row["id"]))

    def guards(self, merchant_id: str, loaded: Versioned) -> Iterator[Write]:
        yield _IS_STILL_LISTED, {"merchant": merchant_id, "this_id": loaded.value.id}


# Our side.


def _records_in(table: Table, kind: str) -> "Select[*tuple[Any, ...]]":
    """In the order of OurRecord's fields."""
    ids = payments.c.id.label("payment"), *payments.c["provider_charge_id", "settlement_id"]
    start = literal(kind, Text), table.c.id, table.c.currency
    if table is payments:
        own = select(*start, table.c.amount_captured, *ids, null(), table.c.state, null(), ASKED)
        return own.add_columns(payments.c.provider_account).where(_among(payments.c.id))
    own = select(*start, table.c.amount, *ids, *table.c["provider_id", "state"], null(), null())
    own = own.add_columns(payments.c.provider_account)
    return own.join_from(table, payments, is_payment_of(table)).where(_among(table.c.payment_id))


_OWNERS = Statement(
    union_all(
        *(
            select(key, owner).where(_among(key))
            for key, owner in (
                (disputes.c.provider_id, disputes.c.payment_id),
                (refunds.c.provider_id, refunds.c.payment_id),
                (payments.c.settlement_id, payments.c.id),
                (payments.c.provider_charge_id, payments.c.id),
            )
        )
    )
)
_RECORDS = Statement(
    union_all(
        _records_in(payments, "payment"),
        _records_in(refunds, "refund"),
        _records_in(disputes, "dispute"),
    )
)
_POSTINGS = Statement(
    select(*(postings.c[each.name] for each in fields(Posting)))
    .join_from(payments, postings, of_payment())
    .where(_among(payments.c.id))
    .order_by(postings.c.position + 0)  # or SQLite would walk the whole ledger for its order
)


async def _records(
    database: Database, merchant_id: str, payment_ids: Sequence[str]
) -> Mapping[str | None, list[OurRecord]]:
    """By payment, whose own comes first."""
    found = defaultdict(list)
    records = (OurRecord(*row) for row in await _ask(database, _RECORDS, merchant_id, payment_ids))
    for record in sorted(records, key=lambda each: (each.kind != "payment", each.id)):
        found[record.payment_id].append(record)
    return found


class OwnerStore(_ReadOnly):
    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]:
        rows = await _ask(database, _OWNERS, merchant_id, _bare(ids))
        records = await _records(database, merchant_id, list({row[1] for row in rows}))
        owners = {at_account(records[own][0].account, named): own for named, own in rows}
        return {
            each: Versioned(Owner(owners[each], provider_ids(records[owners[each]])))
            for each in ids
            if each in owners
        }


class BookedStore(_ReadOnly):
    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]:
        records, posted = await _records(database, merchant_id, ids), defaultdict(list)
        for row in await _ask(database, _POSTINGS, merchant_id, ids):
            posted[row["payment_id"]].append(Posting(*row))
        return {each: Versioned(Booked((*records[each],), (*posted[each],))) for each in ids}
