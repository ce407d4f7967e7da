"""How each family of records is loaded and written.

A record's row holds it whole, as JSON that names its format, beside copies of some fields for
indexes and constraints. The row's `revision` counts its writes. A commit names the revision that it
loaded, and changes nothing if that has moved on.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, asdict, dataclass, fields, is_dataclass
from functools import cache
from operator import attrgetter
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from msgspec import convert
from sqlalchemy import BigInteger, Table, Update, bindparam, or_, select, update

from payonce.codec import decode, to_text
from payonce.db import schema
from payonce.db.bulk import Given
from payonce.db.port import Database, Row, Statement, Unavailable, Write, inserting
from payonce_model.core.cases import Case
from payonce_model.core.draft import Change, Key
from payonce_model.core.pools import Balance

T = TypeVar("T")

FORMAT = 2
_OPENING = f'{{"format":{FORMAT},'
# Reading these one by one costs less than a query, which takes a thread or a connection.
FEW_IDS = 4
BUCKETS = tuple(field.name for field in fields(Balance))


def encode_record(record: object) -> str:
    return _OPENING + to_text(_without_empty_fields(record))[1:]


def decode_record(text: str, kind: type[T]) -> T:
    """A newer record may have fields that this code would drop when it wrote it back."""
    if not text.startswith(_OPENING) and (found := decode(text, _Formatted).format) != FORMAT:
        raise Unavailable(f"a record is in format {found}, and this payonce reads {FORMAT}")
    return decode(text, kind)


def reading(kind: type[T]) -> Callable[[Row], T]:
    return lambda row: decode_record(row["record"], kind)


@dataclass(frozen=True, slots=True)
class _Formatted:
    format: int


def _without_empty_fields(value: Any) -> Any:
    if type(value) is tuple:
        return [each if _is_plain[type(each)] else _without_empty_fields(each) for each in value]
    names, values_of, empties = _layout(value.__class__)
    return {
        name: each if _is_plain[type(each)] else _without_empty_fields(each)
        for name, each, empty in zip(names, values_of(value), empties, strict=False)
        if each is not empty and (each or each != empty)
    }


class _PlainTypes(dict[type, bool]):
    """Those whose values are encoded as they are."""

    def __missing__(self, kind: type) -> bool:
        self[kind] = kind is not tuple and not is_dataclass(kind)
        return self[kind]


_is_plain = _PlainTypes()


@cache
def _layout(kind: Any) -> tuple[tuple[str, ...], Callable[[Any], Any], tuple[object, ...]]:
    """A default that is not empty is written out, so that changing it changes no stored record."""
    names = tuple(field.name for field in fields(kind))
    empties = tuple(MISSING if field.default else field.default for field in fields(kind))
    # With one name, `attrgetter` would give no tuple.
    return names, attrgetter(*names, names[0]), empties


class Versioned(NamedTuple):
    value: Any
    revision: int = 0


class Store(Protocol):
    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]: ...

    def writes(
        self, merchant_id: str, value: Any, loaded: Versioned | None, change: Change[Any]
    ) -> Iterable[Write]:
        """They are a Conflict unless the row is still as it was loaded, or still absent."""

    def guards(self, merchant_id: str, loaded: Versioned) -> Iterable[Write]:
        """The same, for a row that was only read."""


class TableReader(Generic[T]):
    """The rows of a table, by their `id`. By itself it serves a family that is only read."""

    def __init__(
        self,
        table: Table,
        read: Callable[[Row], T],
        by: str = "id",
        *where: Any,
        only: Collection[str] = (),
    ) -> None:
        """`only` names the columns to read, of those that the table has."""
        self.table, self.read, self._by = table, read, by
        columns = [each for each in table.c if not only or each.name in only]
        ours = select(*columns).where(table.c.merchant_id == bindparam("merchant"), *where)
        self._one = Statement(ours.where(table.c[by] == bindparam("id")))
        self._many = Statement(ours.where(table.c[by].in_(select(Given().text(0)))))
        self._has_revision = by == "id" and "revision" in table.c

    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]:
        rows: Sequence[Row | None]
        if len(ids) <= FEW_IDS:
            rows = [await database.get(self._one, {"merchant": merchant_id, "id": n}) for n in ids]
        else:
            rows = await database.query(self._many, Given.values([ids]) | {"merchant": merchant_id})
        return {
            row[self._by]: Versioned(self.read(row), row["revision"] if self._has_revision else 0)
            for row in rows
            if row is not None
        }

    def writes(
        self, merchant_id: str, value: T, loaded: Versioned | None, change: Change[Any]
    ) -> Iterable[Write]:
        raise TypeError(f"no decision writes {self.table.name} as a record")

    def guards(self, merchant_id: str, loaded: Versioned) -> Iterable[Write]:
        raise TypeError(f"{self.table.name} has no revision to guard")


def _updating(table: Table) -> Update:
    is_this = table.c.merchant_id == bindparam("merchant"), table.c.id == bindparam("this_id")
    return update(table).where(*is_this)


def _or_conflict(clause: Update) -> Statement:
    return Statement(clause, must_change_row=True, has_own_row=True)


class RecordStore(TableReader[T]):
    def __init__(
        self,
        table: Table,
        read: Callable[[Row], T],
        columns: Callable[[T], dict[str, Any]],
        changing: Sequence[str] = (),
        **computed: Any,
    ) -> None:
        """An update sets only the `changing` columns, which spares the others' indexes."""
        super().__init__(table, read, only=("id", "kind", "revision", "record"))
        self.columns = columns
        unchanged = _updating(table).where(table.c.revision == bindparam("loaded_revision"))
        values: dict[str, Any] = {
            name: bindparam(name) for name in ("revision", "record", *changing)
        }
        self._insert = Statement(inserting(table, *computed))
        self._update = _or_conflict(unchanged.values(values | computed))
        # It raises no revision, so those who only read a record never conflict with each other.
        self._guard = _or_conflict(unchanged.values(revision=table.c.revision))

    def writes(
        self, merchant_id: str, value: Any, loaded: Versioned | None, change: Change[Any]
    ) -> Iterable[Write]:
        row = self.columns(value) | {"record": encode_record(value)}
        if loaded is None:
            return [
                (self._insert, row | {"merchant_id": merchant_id, "id": value.id, "revision": 1})
            ]
        return [
            (self._update, row | naming(merchant_id, loaded) | {"revision": loaded.revision + 1})
        ]

    def guards(self, merchant_id: str, loaded: Versioned) -> Iterable[Write]:
        return [(self._guard, naming(merchant_id, loaded))]


def naming(merchant_id: str, loaded: Versioned) -> dict[str, Any]:
    return {"merchant": merchant_id, "this_id": loaded.value.id, "loaded_revision": loaded.revision}


CASES = TableReader(
    schema.cases, lambda row: convert({each.name: row[each.name] for each in fields(Case)}, Case)
)
BALANCES = TableReader(schema.balances, lambda row: Balance(*(row[name] for name in BUCKETS)))
_MORE = {name: bindparam(f"more_{name}", type_=BigInteger) for name in BUCKETS}
_INSERT_BALANCE = Statement(inserting(schema.balances))
# Too little left is a Conflict, so the model decides again and refuses in its own words. The
# table's CHECK stands behind this.
_ADD_TO_BALANCE = _or_conflict(
    _updating(schema.balances)
    .where(
        or_(
            _MORE["available"] >= 0,
            schema.balances.c.available + _MORE["available"] >= schema.balances.c.overrun,
        )
    )
    .values({name: schema.balances.c[name] + more for name, more in _MORE.items()})
)


def incrementing(merchant_id: str, pool_id: str, increment: Balance, *, is_new: bool) -> Write:
    """A balance has no revision, so rivals for a busy pool conflict only when it runs out."""
    if is_new:
        return _INSERT_BALANCE, {"merchant_id": merchant_id, "id": pool_id, **asdict(increment)}
    more = {f"more_{name}": getattr(increment, name) for name in BUCKETS}
    return _ADD_TO_BALANCE, {"merchant": merchant_id, "this_id": pool_id, **more}


class Rows:
    """What has been loaded for one decision, and the revision of each."""

    def __init__(self, database: Database, merchant_id: str, stores: Mapping[type, Store]) -> None:
        self.database, self.merchant_id, self.stores = database, merchant_id, stores
        self.loaded: dict[Key, Any] = {}
        self.versioned: dict[Key, Versioned] = {}

    async def load(self, family: type, ids: Sequence[str]) -> None:
        found = await self.stores[family].load(self.database, self.merchant_id, ids)
        for each in ids:
            self.loaded[family, each] = None
        for each, versioned in found.items():
            self.loaded[family, each], self.versioned[family, each] = versioned.value, versioned

    def clear(self) -> None:
        self.loaded.clear()
        self.versioned.clear()

    def keep_only(self, key: Key, value: object) -> None:
        """After a commit that wrote this record, which the next decision need not load again."""
        revision = self.versioned[key].revision + 1 if key in self.versioned else 1
        self.clear()
        self.loaded[key], self.versioned[key] = value, Versioned(value, revision)

    async def are_consistent(self) -> bool:
        """Whether every record that has a revision still has the one that was loaded."""
        revised = {key: each for key, each in self.versioned.items() if each.revision}
        if len(self.loaded) > 1:
            for (family, each), before in revised.items():
                now = await self.stores[family].load(self.database, self.merchant_id, [each])
                if each not in now or now[each].revision != before.revision:
                    return False
        return True
