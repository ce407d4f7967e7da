"""What every feature's audit checks share: one merchant's part of a snapshot, and findings."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import MsgspecError
from sqlalchemy import ColumnElement, Select, Table, exists, select

from payonce.db.port import Row, Snapshot, Unavailable
from payonce.db.schema import cases, journal
from payonce.kernel.journal import AuditEntryView, StoredEvent, entries_in, events_in
from payonce.kernel.kinds import Kinds
from payonce_model.core.records import Record
from payonce_model.core.time import Instant
from payonce_spec.invariants import broken_by

# SQLite lets any column hold any type, so damage also shows as arithmetic that fails.
# A LookupError is a kind of record that nothing knows, and Unavailable a format that nothing does.
UNREADABLE = (MsgspecError, TypeError, ValueError, OverflowError, LookupError, Unavailable)
MAX_SHOWN = 500


@dataclass(frozen=True, slots=True)
class Finding:
    """One object that disagrees: what is stored, and what the rest of the database implies."""

    check: str
    object_id: str
    about: str
    stored: object
    expected: object


def differences(
    check: str, object_id: str, stored: Mapping[str, object], expected: Mapping[str, object]
) -> Iterator[Finding]:
    for name, value in expected.items():
        if stored[name] != value:
            yield Finding(check, object_id, name, stored[name], value)


def violations(object_id: str, subject: object, shown: str | None = None) -> Iterator[Finding]:
    for invariant in broken_by(subject):
        stored = shown or str(subject)[:MAX_SHOWN]
        yield Finding(invariant.name, object_id, "invariant", stored, invariant.statement)


def unreadable(object_id: str, error: Exception, about: str = "its record") -> Finding:
    return Finding("readable", object_id, about, str(error), "well-formed data")


@dataclass(frozen=True, slots=True)
class Scope:
    snapshot: Snapshot
    merchant_id: str
    now: Instant
    kinds: Kinds
    checked: Counter[str] = field(default_factory=Counter)
    # What the records say that each currency's accounts hold. Each kind of record adds to it.
    implied: Counter[tuple[str, str]] = field(default_factory=Counter)

    def select(self, table: Table, *columns: Any) -> Select[Any]:
        return select(*(columns or table.c)).where(table.c.merchant_id == self.merchant_id)

    def rows(self, table: Table, *conditions: ColumnElement[bool]) -> AsyncIterator[Row]:
        return self.snapshot.stream(self.select(table).where(*conditions))

    async def open_case_ids(self, which: ColumnElement[bool]) -> set[str]:
        return {row["id"] async for row in self.rows(cases, which) if row["state"] == "open"}

    def record_in(self, row: Row) -> Record:
        return self.kinds.records.read(row)

    def history(self, rows: Iterable[Row]) -> tuple[list[AuditEntryView], list[StoredEvent]]:
        """What these rows of the journal hold."""
        entries: list[AuditEntryView] = []
        events: list[StoredEvent] = []
        for row in rows:
            entries += entries_in(row)
            events += events_in(row, self.kinds)
        self.checked.update(audit_entries=len(entries), events=len(events))
        return entries, events

    async def families(
        self, parent: Table, *children: Table, by: str = "payment_id"
    ) -> AsyncIterator[tuple[Row, dict[Table, list[Row]]]]:
        """Each row of `parent`, with the rows of `children` that belong to it.

        The database orders every stream and leaves out the orphans, so merging needs only
        equality, and it does not matter how that database collates text.
        """
        groups = {}
        for child in children:
            link = child.c["subject_id" if child is journal else by]
            query = self.select(child).where(names_a_row(link, parent))
            groups[child] = Groups(
                self.snapshot.stream(query.order_by(link, child.c.position)), link.name
            )
        async for row in self.snapshot.stream(self.select(parent).order_by(parent.c.id)):
            family = {child: await each.take(row["id"]) for child, each in groups.items()}
            self.checked[parent.name] += 1
            self.checked.update({child.name: len(rows) for child, rows in family.items()})
            yield row, family


class Groups:
    """Rows in the order of their column `link`, each of whose values is asked for in turn."""

    def __init__(self, rows: AsyncIterator[Row], link: str) -> None:
        self._rows, self._link = rows, link
        self._head: Row | None = None

    async def take(self, value: str) -> list[Row]:
        taken = []
        head = self._head or await anext(self._rows, None)
        while head is not None and head[self._link] == value:
            taken.append(head)
            head = await anext(self._rows, None)
        self._head = head
        return taken


def names_a_row(column: Any, table: Table, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    same_merchant = table.c.merchant_id == column.table.c.merchant_id
    return exists().where(same_merchant, table.c.id == column, *conditions)
