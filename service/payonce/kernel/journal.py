"""The journal: every audit trail and the event feed, in one append-only table.

A commit appends one row for each record that it concerns, which is that row's *subject*. The row
holds the commit's audit entries and its events. An event keeps a *snapshot* of its object: the
values of the object's view, in order and without their names.

Views only ever gain fields, at the end. So a snapshot's length says which fields it had, and it
renders as the same bytes after an upgrade. An event that directly follows another about the same
object, in one commit, holds only the values that differ, by their places.

No snapshot holds a personal field. It holds a marker, and the value is read from the subject's own
row when it is rendered, so that erasing it there erases it everywhere.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, bindparam, select

from payonce.clock import to_datetime
from payonce.codec import decode, encode, to_text
from payonce.db.bulk import Given
from payonce.db.paging import Page, Window, no_such_cursor, read_row, read_rows
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import cases, journal, records
from payonce.kernel.kinds import Kind, Kinds
from payonce_model.core.draft import Change
from payonce_model.core.records import AuditType
from payonce_model.core.recovery import RECOVERY_ID
from payonce_model.payments.records import Payment

Item = TypeVar("Item")

# These never change. Where the record must be read anyway, leaving them out saves room.
FIXED = frozenset({"id", "currency", "reference", "capture", "created_at"})
# No marked field is ever 0.
MARKER = 0
_RAW_MARKER = Raw(b"0")
_EVENT_ID = re.compile(r"evt_[0-9a-f]{11}([0-9a-f]{12})[0-9a-f]{4}")
_ENTRY_ID = re.compile(r"aud_([0-9]{1,18})(?:_([0-9]{1,9}))?")


class AuditEntryView(Struct):
    id: str
    type: AuditType
    object_id: str
    from_state: str | None
    to_state: str | None
    actor: str
    reason: str
    created_at: datetime


class EventView(Struct):
    id: str
    type: str
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: dict[str, Any]


class _StoredEntry(Struct, array_like=True):
    type: AuditType
    reason: str
    to_state: str | None = None
    from_state: str | None = None
    object_id: str | None = None  # None for the subject itself


# Writing.


def snapshot(kind: Kind[Any], view: Struct) -> list[Any]:
    values = list(astuple(view))
    is_owned = bool(getattr(view, "customer_id", None))
    marked, implied = _places(type(view), kind.personal, is_owned, *kind.implied)
    for place in marked:
        values[place] = values[place] and MARKER
    for place in implied:
        if len(values[place]) == 1:
            values[place] = MARKER
    return values


@cache
def _places(
    view: type[Struct], personal: frozenset[str], is_owned: bool, *implied: str
) -> tuple[list[int], list[int]]:
    names, marked = view.__struct_fields__, personal | FIXED if is_owned else personal
    return [n for n, name in enumerate(names) if name in marked], list(map(names.index, implied))


def journal_rows(change: Change[Any], actor: str, kinds: Kinds) -> Iterator[dict[str, Any]]:
    subjects: dict[str, tuple[list[Any], list[Any]]] = {}
    last_id = None
    last_values: list[Any] = []
    for event in change.events:
        kind = kinds[event.object.noun]
        values = snapshot(kind, kind.view_of(event.object, event.balance))
        stored: list[Any] = values
        if event.object.id == last_id:
            stored = [{place: new for place, new in enumerate(values) if new != last_values[place]}]
        last_id, last_values = event.object.id, values
        subjects.setdefault(event.subject_id, ([], []))[1].append([event.type, *stored])
    for entry in change.audit:
        about = None if entry.object_id == entry.subject_id else entry.object_id
        stored = [entry.type, entry.reason, entry.to_state, entry.from_state, about]
        while stored[-1] is None:
            stored.pop()
        subjects.setdefault(entry.subject_id, ([], []))[0].append(stored)
    for subject_id, (entries, events) in subjects.items():
        yield {
            "subject_id": subject_id,
            "actor": actor,
            "entries": to_text(entries) if entries else None,
            "events": to_text(events) if events else None,
            "event_count": len(events),
        }


# Reading one row.


@dataclass(frozen=True, slots=True)
class StoredEvent:
    id: str
    type: str
    position: int
    index: int
    created_at: int
    subject_id: str
    kind: Kind[Any]
    fields: dict[str, Raw]

    def get(self, name: str) -> Any:
        return _value_in(self.fields, name)


def _value_in(fields: dict[str, Raw], name: str) -> Any:
    return msgspec.json.decode(fields.get(name, b"null"))


def fields_of(kind: Kind[Any], values: Sequence[Raw]) -> dict[str, Raw]:
    return dict(zip(kind.view.__struct_fields__, values, strict=False))


def entries_in(row: Row) -> list[AuditEntryView]:
    return [
        AuditEntryView(
            f"aud_{row['position']}_{index}" if index else f"aud_{row['position']}",
            entry.type,
            entry.object_id or row["subject_id"],
            entry.from_state,
            entry.to_state,
            row["actor"],
            entry.reason,
            to_datetime(row["created_at"]),
        )
        for index, entry in enumerate(decode(row["entries"] or "[]", list[_StoredEntry]))
    ]


def events_in(row: Row, kinds: Kinds) -> list[StoredEvent]:
    position, created_at = row["position"], row["created_at"]
    events: list[StoredEvent] = []
    for index, (raw_type, *values) in enumerate(decode(row["events"] or "[]", list[list[Raw]])):
        # The id says where the event is, so no index is needed. With the time in it, a database
        # that was restored cannot give a new event the id of a lost one.
        event_id = row["event_id"] or f"evt_{created_at:011x}{position:012x}{index:04x}"
        event_type = decode(bytes(raw_type), str)
        kind = kinds[event_type.partition(".")[0]]
        if len(values) > 1:
            fields = fields_of(kind, values)
        else:
            names, changed = kind.view.__struct_fields__, decode(bytes(values[0]), dict[int, Raw])
            fields = events[-1].fields | {names[place]: new for place, new in changed.items()}
        if fields["id"] == _RAW_MARKER:
            fields["id"] = Raw(encode(row["subject_id"]))
        where = position, index, created_at, row["subject_id"]
        events.append(StoredEvent(event_id, event_type, *where, kind, fields))
    return events


def rendered(kind: Kind[Any], fields: dict[str, Raw], record: object) -> dict[str, Any]:
    """A snapshot's fields, with the personal ones as the record has them."""
    for name, imply in kind.implied.items():
        if fields.get(name) == _RAW_MARKER:
            fields = fields | {name: Raw(encode([imply(partial(_value_in, fields))]))}
    if not (marked := marked_in(kind, fields)):
        return fields
    if kind.as_of:
        record = kind.as_of(record, decode(bytes(fields["version"]), int))
    view = kind.view_of(record)
    return fields | {name: getattr(view, name) for name in marked}


def marked_in(kind: Kind[Any], fields: dict[str, Raw]) -> list[str]:
    return [name for name in kind.personal | FIXED if fields.get(name) == _RAW_MARKER]


# Reading many.

_OURS = journal.c.merchant_id == bindparam("merchant")
_END_OF_JOURNAL = 2**62
_LATEST_OF_SUBJECT = Statement(
    select(journal)
    .where(_OURS, journal.c.subject_id == bindparam("id"), journal.c.event_count > 0)
    .where(journal.c.position < bindparam("before"))
    .order_by(journal.c.position.desc())
    .limit(1)
)
_AT_POSITIONS = Statement(
    select(journal).where(_OURS, journal.c.position.in_(select(Given().number(0))))
)
_WITH_GIVEN_IDS = Statement(
    select(journal).where(_OURS, journal.c.event_id.in_(select(Given().text(0))))
)


@dataclass(frozen=True, slots=True)
class Journal:
    """One merchant's."""

    database: Database
    kinds: Kinds
    merchant_id: str

    async def trail(self, subject_id: str, window: Window) -> Page[AuditEntryView]:
        cursor = None
        if window.starting_after is not None:
            if not (match := _ENTRY_ID.fullmatch(window.starting_after)):
                raise no_such_cursor()
            cursor = int(match[1]), int(match[2] or 0)
        conditions = [journal.c.subject_id == subject_id, journal.c.entries.is_not(None)]
        page = await self._page(conditions, window, cursor, entries_in, lambda entry: True)
        for entry in page.data:
            # In place of a person's note, which can be erased, it holds the id of their case.
            if entry.type is AuditType.CASE_RESOLVED and (
                case := await read_row(self.database, cases, self.merchant_id, entry.reason)
            ):
                entry.reason = f"{case['resolved_by']}: {case['note']}"
        return page

    async def events(
        self, window: Window, type: str | None, subject_id: str | None, object_id: str | None
    ) -> Page[StoredEvent]:
        cursor, conditions = None, [journal.c.event_count > 0]
        if window.starting_after is not None:
            if event := (await self.find_events([window.starting_after])).get(
                window.starting_after
            ):
                cursor = event.position, event.index
            else:
                cursor = await self._place_of_lost(window.starting_after)
        if subject_id:
            conditions.append(journal.c.subject_id == subject_id)
        if type:
            conditions.append(journal.c.events.contains(f'["{type}",', autoescape=True))

        def is_wanted(event: StoredEvent) -> bool:
            return type in (None, event.type) and (not object_id or event.get("id") == object_id)

        return await self._page(conditions, window, cursor, self._events_in, is_wanted)

    async def _place_of_lost(self, event_id: str) -> tuple[int, int]:
        """A cursor for an event that a restore lost: just after the last row that is older."""
        match = _EVENT_ID.fullmatch(event_id)
        if not match or not await read_row(self.database, records, self.merchant_id, RECOVERY_ID):
            raise no_such_cursor()
        created_at, position = int(event_id[4:15], 16), int(match[1], 16)
        query = select(journal.c.position).where(
            journal.c.merchant_id == self.merchant_id,
            journal.c.position <= position,
            journal.c.created_at <= created_at,
        )
        rows = await self.database.query(query.order_by(journal.c.position.desc()).limit(1))
        return rows[0][0] if rows else 0, _END_OF_JOURNAL

    async def find_events(self, ids: Iterable[str]) -> dict[str, StoredEvent]:
        wanted = set(ids)
        positions = {int(match[1], 16) for each in wanted if (match := _EVENT_ID.fullmatch(each))}
        found: dict[str, StoredEvent] = {}
        # An event that was written in format 1 keeps the id that it was given.
        for statement, keys in ((_AT_POSITIONS, positions), (_WITH_GIVEN_IDS, wanted)):
            if keys and len(found) < len(wanted):
                values = Given.values([list(keys)]) | {"merchant": self.merchant_id}
                rows = await self.database.query(statement, values)
                found |= {e.id: e for row in rows for e in self._events_in(row) if e.id in wanted}
        return found

    async def bodies(self, events: Sequence[StoredEvent]) -> list[bytes]:
        """Each as the JSON of an EventView."""
        personal = [event for event in events if marked_in(event.kind, event.fields)]
        records: dict[str, Any] = {}
        for family in {event.kind.family for event in personal}:
            ids = list({event.subject_id for event in personal if event.kind.family is family})
            found = await self.kinds.stores[family].load(self.database, self.merchant_id, ids)
            records |= {each: row.value for each, row in found.items()}
        return [
            encode(
                {
                    "id": event.id,
                    "type": event.type,
                    "created_at": to_datetime(event.created_at),
                    "payment_id": event.subject_id if event.kind.family is Payment else None,
                    "object_id": event.fields["id"],
                    "version": event.fields["version"],
                    "data": rendered(event.kind, event.fields, records.get(event.subject_id)),
                }
            )
            for event in events
        ]

    async def render(self, noun: str, stored: str, subject_id: str) -> bytes:
        """A stored reply."""
        kind, record = self.kinds[noun], None
        if stored.isdigit():
            fields = await self._version(kind, subject_id, int(stored))
        else:
            fields = fields_of(kind, decode(stored, list[Raw]))
        if marked_in(kind, fields):
            store = self.kinds.stores[kind.family]
            record = (await store.load(self.database, self.merchant_id, [subject_id]))[subject_id]
        return encode(rendered(kind, fields, record and record.value))

    async def _version(self, kind: Kind[Any], subject_id: str, version: int) -> dict[str, Raw]:
        """Newest first, since a replay usually comes soon after its request."""
        values = {"merchant": self.merchant_id, "id": subject_id, "before": _END_OF_JOURNAL}
        while row := await self.database.get(_LATEST_OF_SUBJECT, values):
            for event in self._events_in(row):
                if event.kind is kind and event.get("version") == version:
                    return event.fields
            values["before"] = row["position"]
        raise LookupError(f"the journal lacks version {version} of {subject_id}")

    def _events_in(self, row: Row) -> list[StoredEvent]:
        return events_in(row, self.kinds)

    async def _page(
        self,
        conditions: Sequence[ColumnElement[bool]],
        window: Window,
        cursor: tuple[int, int] | None,
        items_in: Callable[[Row], list[Item]],
        is_wanted: Callable[[Item], bool],
    ) -> Page[Item]:
        """The cursor is a row's position, and the place of an item within that row."""
        found: list[Item] = []
        sign = 1 if window.oldest_first else -1
        after = None if cursor is None else cursor[0] - sign
        while True:
            rows = await read_rows(
                self.database, journal, self.merchant_id, conditions, window, after
            )
            for row in rows:
                for index, item in list(enumerate(items_in(row)))[::sign]:
                    place = sign * row["position"], sign * index
                    is_past = cursor is None or place > (sign * cursor[0], sign * cursor[1])
                    if is_past and is_wanted(item):
                        found.append(item)
            if len(found) > window.limit or len(rows) <= window.limit:
                return Page(found[: window.limit], len(found) > window.limit)
            after = rows[-1]["position"]
